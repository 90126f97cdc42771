package kinds

import "github.com/skerry-edge/skerry/schemas"

func admitGitSource(_ string, _ *schemas.GitSourceSpec, _ *FieldErrors) {}
