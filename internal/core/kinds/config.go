package kinds

import "github.com/skerry-edge/skerry/schemas"

func admitConfigMap(_ string, spec *schemas.ConfigMapSpec, errs *FieldErrors) {}

func admitSecret(_ string, spec *schemas.SecretSpec, errs *FieldErrors) {}
