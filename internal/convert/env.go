package convert

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

const completionIndex = "JOB_COMPLETION_INDEX"

func (a *app) env(c *schemas.ContainerSpec, container *field, path kinds.Path) {
	c.Env, c.EnvValueFrom = map[string]string{}, map[string]schemas.EnvSource{}
	a.object.origins[path.Field("envValueFrom")] = container.at("env")
	seen := map[string]bool{}
	for _, variable := range container.at("env").parts {
		name, source := variable.at("name").text(), variable.at("valueFrom")
		if seen[name] {
			variable.at("name").warn(fmt.Sprintf("%.80q is a duplicate, and this later value counts", name), "remove one")
		}
		seen[name] = true
		var ref schemas.EnvSource
		source.copyTo(&ref)
		value, known := a.valueOf(c, variable, container)
		delete(c.Env, name)
		delete(c.EnvValueFrom, name)
		if ref != (schemas.EnvSource{}) {
			c.EnvValueFrom[name], a.object.origins[path.Field("envValueFrom").Field(name)] = ref, source
		} else if known {
			c.Env[name], a.object.origins[path.Field("env").Field(name)] = value, variable
		}
	}
	if a.indexed && !seen[completionIndex] {
		c.Env[completionIndex] = replicaNumber
	}
}

// valueOf is the text of a variable, and false if it has none that is known now.
func (a *app) valueOf(c *schemas.ContainerSpec, variable, container *field) (value string, known bool) {
	source := variable.at("valueFrom")
	if len(source.parts) == 0 {
		return a.expand(variable.at("value"), c), true
	}
	if variable.at("value").value != "" {
		variable.at("value").fail("cannot be given together with valueFrom", "remove one of them")
	}
	unset := loss{instead: fmt.Sprintf("%.80q is not set", variable.at("name").value), remedy: "give it a value, if the app needs one"}
	from := source.parts[0]
	switch from.name {
	case "fieldRef":
		value, known = a.podField(from.at("fieldPath").value)
		unset.instead = fmt.Sprintf("a task has no %.80q, so %s", from.at("fieldPath").value, unset.instead)
	case "resourceFieldRef":
		value, known = a.resourceValue(from, container)
		unset.instead = "the container has no such limit, so " + unset.instead
	case "configMapKeyRef", "secretKeyRef":
		return "", false
	}
	if from.take(); !known {
		from.lose(unset)
	}
	return value, known
}

var podKeyPattern = regexp.MustCompile(`^metadata\.(labels|annotations)\['(.*)'\]$`)

// podField is what stands for a field of a pod. A node fills in the variables of Skerry's that it names.
func (a *app) podField(path string) (string, bool) {
	switch path {
	case "metadata.name", "metadata.labels['statefulset.kubernetes.io/pod-name']":
		return a.podName, true
	case "metadata.namespace":
		return a.object.tenant, true
	case "metadata.uid":
		return "$(SKERRY_TASK)", true
	case "metadata.labels['apps.kubernetes.io/pod-index']":
		return replicaNumber, true
	case "metadata.labels['batch.kubernetes.io/job-completion-index']", "metadata.annotations['batch.kubernetes.io/job-completion-index']":
		return replicaNumber, a.indexed
	case "spec.nodeName":
		return "$(SKERRY_NODE)", true
	case "status.hostIP", "status.hostIPs":
		return "$(SKERRY_PUBLIC_IP)", true
	case "status.podIP", "status.podIPs":
		return "$(SKERRY_ADDRESS)", true
	case "spec.serviceAccountName":
		return cmp.Or(a.pod.at("serviceAccountName").value, "default"), true
	}
	if match := podKeyPattern.FindStringSubmatch(path); match != nil {
		value := a.pod.parent.at("metadata", match[1], match[2])
		return value.value, value.present
	}
	return "", false
}

var referencePattern = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// expand fills in the container's variables so far, as Kubernetes does. Skerry does so only in command and args.
func (a *app) expand(from *field, c *schemas.ContainerSpec) string {
	told := false
	return referencePattern.ReplaceAllStringFunc(from.text(), func(reference string) string {
		if reference == "$$" {
			return "$"
		}
		name := reference[2 : len(reference)-1]
		if value, known := c.Env[name]; known {
			// Variables that double each other would fill the memory.
			if a.expanded += len(value); a.expanded <= kinds.MaxObjectBytes {
				return value
			}
			if !told {
				from.fail("is too long once its variables are filled in", fmt.Sprintf("keep the app within %d KiB", kinds.MaxObjectBytes>>10))
			}
			told = true
			return ""
		}
		const remedy = "put the whole value in a ConfigMap or Secret, or put it together in command or args"
		if _, later := c.EnvValueFrom[name]; later && !told {
			told = true
			from.lose(loss{refused: true, instead: fmt.Sprintf("%.80q would stay as it is written, as its value is in a ConfigMap or Secret", reference), remedy: remedy})
		} else if (len(c.EnvFrom) > 0 || a.variables[name]) && !told && !strings.ContainsAny(name, " \n") {
			told = true
			from.warn(fmt.Sprintf("%.80q stays as it is written, as its value is not known here", reference), remedy)
		}
		return reference
	})
}

var dollarsPattern = regexp.MustCompile(`\$+(\([^)]*\))?`)

// halveDollars has a word of a command mean what it does in Kubernetes, where $$ is always $. In Skerry that holds only before (NAME).
func halveDollars(word string) string {
	return dollarsPattern.ReplaceAllStringFunc(word, func(dollars string) string {
		if strings.HasSuffix(dollars, ")") {
			return dollars
		}
		return strings.ReplaceAll(dollars, "$$", "$")
	})
}
