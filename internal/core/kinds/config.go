package kinds

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/logins"
	"github.com/skerry-edge/skerry/schemas"
)

// No error here quotes a value.

func admitConfigMap(_ string, spec *schemas.ConfigMapSpec, errs *FieldErrors) {
	if !errs.checkCount("spec", len(spec.Data)+len(spec.BinaryData), schemas.MaxConfigKeys) {
		return
	}
	size := 0
	for _, key := range sortedKeys(spec.Data) {
		path := Path("spec.data").Field(key)
		checkValueKey(path, key, errs)
		if strings.ContainsRune(spec.Data[key], 0) {
			errs.add(path, "holds a NUL character", "put the value in binaryData, as base64")
		}
		size += len(spec.Data[key])
	}
	for _, key := range sortedKeys(spec.BinaryData) {
		path := Path("spec.binaryData").Field(key)
		checkValueKey(path, key, errs)
		if _, twice := spec.Data[key]; twice {
			errs.add(path, "is also in data", "remove one of them")
		}
		value := decodeValue(path, spec.BinaryData[key], "data", errs)
		spec.BinaryData[key] = base64.StdEncoding.EncodeToString(value)
		size += len(value)
	}
	checkValuesSize(size, errs)
}

// admitSecret leaves every value in Data. As in Kubernetes, one in stringData wins.
func admitSecret(_ string, spec *schemas.SecretSpec, errs *FieldErrors) {
	if spec.Sealed != nil {
		errs.add("spec.sealed", "is set by the centre only", "remove it, and give the values in stringData or data")
	}
	if spec.Type == "Opaque" {
		spec.Type = ""
	} else if spec.Type != "" && schemas.CheckLabel(spec.Type, "") != nil {
		errs.add("spec.type", "is not the name of a type", "leave it out or, for a registry's credentials, write "+schemas.SecretRegistry)
	}
	values, paths := map[string][]byte{}, map[string]Path{}
	for _, key := range sortedKeys(spec.Data) {
		paths[key] = Path("spec.data").Field(key)
		values[key] = decodeValue(paths[key], spec.Data[key], "stringData", errs)
	}
	for key, value := range spec.StringData {
		paths[key], values[key] = Path("spec.stringData").Field(key), []byte(value)
	}
	if !errs.checkCount("spec", len(values), schemas.MaxConfigKeys) {
		return
	}
	size := 0
	spec.StringData, spec.Data = nil, make(map[string]string, len(values))
	for _, key := range sortedKeys(paths) {
		checkValueKey(paths[key], key, errs)
		spec.Data[key] = base64.StdEncoding.EncodeToString(values[key])
		size += len(values[key])
	}
	checkValuesSize(size, errs)
	if config, found := values[schemas.KeyRegistry]; spec.Type == schemas.SecretRegistry && !found {
		errs.add("spec.type", "needs the key "+schemas.KeyRegistry, "add it, or use skerry create secret NAME --registry HOST")
	} else if spec.Type == schemas.SecretRegistry && config != nil {
		_, err := logins.Parse(config)
		errs.check(paths[schemas.KeyRegistry], err)
	}
}

var valueKeyForm = regexp.MustCompile(`^[-._a-zA-Z0-9]+$`)

// checkValueKey takes what Kubernetes takes, all of which is safe as the name of a file.
func checkValueKey(path Path, key string, errs *FieldErrors) {
	if len(key) > maxDomainBytes || !valueKeyForm.MatchString(key) {
		errs.add(path, "is not a valid key", "use 1 to 253 letters, digits, '-', '_' and '.'")
	} else if key == "." || strings.HasPrefix(key, "..") {
		errs.add(path, "is not a valid key", "use one that is not '.' and does not start with '..'")
	}
}

// decodeValue returns nil if the text is not base64. Such text belongs in the field plain.
func decodeValue(path Path, text, plain string, errs *FieldErrors) []byte {
	value, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		errs.add(path, "is not base64", "encode it, or put it as it is in "+plain)
		return nil
	}
	return value
}

func checkValuesSize(size int, errs *FieldErrors) {
	if size > schemas.MaxConfigBytes {
		errs.add("spec", fmt.Sprintf("the values come to %d bytes", size),
			fmt.Sprintf("keep them within %d KiB, and put large data in the image or a volume", schemas.MaxConfigBytes>>10))
	}
}
