package kinds

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	maxWebhookURLBytes = 2048
	maxWebhookChoices  = 256
)

func admitWebhook(_ string, spec *schemas.WebhookSpec, errs *FieldErrors) {
	_, err := ParseWebhookURL(spec.URL)
	errs.check("spec.url", err)
	if spec.SecretRef.Name == "" {
		errs.add("spec.secretRef.name", "is required", "name a Secret whose "+schemas.WebhookKey+" signs the deliveries")
	} else {
		errs.check("spec.secretRef.name", CheckConfigName(spec.SecretRef.Name))
	}
	if errs.checkCount("spec.types", len(spec.Types), maxWebhookChoices) {
		for i := range spec.Types {
			admitEventType(Path("spec.types").Index(i), &spec.Types[i], errs)
		}
	}
	if errs.checkCount("spec.apps", len(spec.Apps), maxWebhookChoices) {
		for i, app := range spec.Apps {
			errs.check(Path("spec.apps").Index(i), schemas.CheckName(app))
		}
	}
	if spec.Types, spec.Apps = asSet(spec.Types), asSet(spec.Apps); slices.Contains(spec.Types, "*") {
		spec.Types = nil
	}
	admitScope(&spec.Scope, errs)
}

// admitEventType takes skerry.task.placed for task.placed, and task.* for task.
func admitEventType(path Path, text *string, errs *FieldErrors) {
	short := strings.TrimSuffix(strings.TrimPrefix(*text, schemas.CloudEventPrefix), ".*")
	subject, _, _ := strings.Cut(short, ".")
	var alike []string
	for _, known := range eventTypes {
		if known.Is(short) || short == "*" {
			*text = short
			return
		}
		if known.Is(subject) {
			alike = append(alike, string(known))
		}
	}
	remedy := "write a type such as task.placed, or a subject such as task"
	if alike != nil {
		remedy = "write " + subject + ", or one of: " + strings.Join(alike, ", ")
	}
	errs.add(path, fmt.Sprintf("%.80q is not a type of event", *text), remedy)
}

// ParseWebhookURL reads an address with the scheme https or http. No error quotes the text, which could hold a password.
func ParseWebhookURL(text string) (*url.URL, error) {
	const remedy = "write https://HOST/PATH"
	if text == "" {
		return nil, errors.New("is required; " + remedy)
	}
	if len(text) > maxWebhookURLBytes {
		return nil, fmt.Errorf("has %d bytes; keep it within %d", len(text), maxWebhookURLBytes)
	}
	address, err := url.Parse(text)
	if err != nil || strings.ContainsFunc(text, unicode.IsSpace) {
		return nil, errors.New("is not a URL; " + remedy)
	}
	switch port, _ := strconv.Atoi(address.Port()); { // too many digits give the largest number
	case address.Scheme != "https" && address.Scheme != "http", address.Hostname() == "", port > 65535:
		return nil, errors.New("is not the address of a web server; " + remedy)
	case address.User != nil:
		return nil, errors.New("holds a user name or password, which the log would keep as it is; leave that out, and have the endpoint check the signature")
	}
	return address, nil
}
