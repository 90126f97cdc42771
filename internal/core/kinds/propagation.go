package kinds

import "github.com/skerry-edge/skerry/schemas"

func admitPropagation(_ string, _ *schemas.PropagationSpec, _ *FieldErrors) {}
