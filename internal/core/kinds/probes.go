package kinds

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	maxThreshold = 100_000
	maxHeaders   = 16
)

var (
	headerName = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")
	// signalName takes Linux's signals, by name or number.
	signalName = regexp.MustCompile(`^(SIG(HUP|INT|QUIT|ILL|TRAP|ABRT|BUS|FPE|KILL|USR1|SEGV|USR2|PIPE|ALRM|TERM|STKFLT|CHLD|CONT|STOP|TSTP|TTIN|TTOU|URG|XCPU|XFSZ|` +
		`VTALRM|PROF|WINCH|IO|PWR|SYS|RTMIN(\+([1-9]|1[0-5]))?|RTMAX(-([1-9]|1[0-4]))?)|[1-9]|[1-5][0-9]|6[0-4])$`)
)

func admitProbes(path Path, c *schemas.ContainerSpec, spec *schemas.AppSpec, errs *FieldErrors) {
	admitProbe(path.Field("readinessProbe"), c.ReadinessProbe, maxThreshold, spec.Ports, errs)
	admitProbe(path.Field("livenessProbe"), c.LivenessProbe, 1, spec.Ports, errs)
	admitProbe(path.Field("startupProbe"), c.StartupProbe, 1, spec.Ports, errs)
	admitLifecycle(path.Field("lifecycle"), &c.Lifecycle, spec, errs)
}

func admitProbe(path Path, probe *schemas.Probe, mostSuccesses int, ports []schemas.Port, errs *FieldErrors) {
	if probe == nil {
		return
	}
	errs.checkOne(path, []string{"httpGet", "tcpSocket", "exec"}, probe.HTTPGet != nil, probe.TCPSocket != nil, probe.Exec != nil)
	checkExec(path.Field("exec"), probe.Exec, errs)
	admitHTTP(path.Field("httpGet"), probe.HTTPGet, ports, errs)
	if probe.TCPSocket != nil {
		admitProbedPort(path.Field("tcpSocket").Field("port"), &probe.TCPSocket.Port, ports, errs)
	}
	errs.admitNumber(path.Field("initialDelaySeconds"), &probe.InitialDelaySeconds, 0, daySeconds)
	errs.admitNumber(path.Field("periodSeconds"), &probe.PeriodSeconds, schemas.DefaultProbePeriodSeconds, daySeconds)
	errs.admitNumber(path.Field("timeoutSeconds"), &probe.TimeoutSeconds, schemas.DefaultProbeTimeoutSeconds, daySeconds)
	errs.admitNumber(path.Field("failureThreshold"), &probe.FailureThreshold, schemas.DefaultProbeFailureThreshold, maxThreshold)
	if probe.SuccessThreshold > 1 && mostSuccesses == 1 {
		errs.add(path.Field("successThreshold"), "can be over 1 only for a readinessProbe", "remove it")
	} else {
		errs.admitNumber(path.Field("successThreshold"), &probe.SuccessThreshold, 1, mostSuccesses)
	}
}

func checkExec(path Path, action *schemas.ExecAction, errs *FieldErrors) {
	switch {
	case action == nil:
	case len(action.Command) == 0 || action.Command[0] == "":
		errs.add(path.Field("command"), "names no program", "write one with its arguments, such as [cat, /tmp/ready]")
	default:
		checkCommand(path, action.Command, nil, errs)
	}
}

func admitHTTP(path Path, action *schemas.HTTPAction, ports []schemas.Port, errs *FieldErrors) {
	if action == nil {
		return
	}
	admitProbedPort(path.Field("port"), &action.Port, ports, errs)
	written := action.Path
	action.Path = "/" + strings.TrimPrefix(written, "/")
	if _, err := url.ParseRequestURI(action.Path); err != nil || strings.HasPrefix(written, "http://") || strings.HasPrefix(written, "https://") {
		errs.add(path.Field("path"), fmt.Sprintf("%.80q is not the path of a URL", written), "write one such as /healthz")
	}
	switch action.Scheme = strings.ToUpper(action.Scheme); action.Scheme {
	case "", "HTTPS":
	case "HTTP":
		action.Scheme = ""
	default:
		errs.add(path.Field("scheme"), fmt.Sprintf("%.80q is not supported", action.Scheme), "use HTTP or HTTPS")
	}
	headers := path.Field("httpHeaders")
	if !errs.checkCount(headers, len(action.HTTPHeaders), maxHeaders) {
		return
	}
	for i, header := range action.HTTPHeaders {
		if !headerName.MatchString(header.Name) {
			errs.add(headers.Index(i).Field("name"), fmt.Sprintf("%.80q is not the name of a header", header.Name), "use letters, digits and '-'")
		}
		if strings.ContainsFunc(header.Value, unicode.IsControl) {
			errs.add(headers.Index(i).Field("value"), "holds a control character", "keep it to one line")
		}
	}
}

func admitProbedPort(path Path, port *schemas.IntOrString, ports []schemas.Port, errs *FieldErrors) {
	const remedy = "write a number, or the name of one of spec.ports"
	at := slices.IndexFunc(ports, func(p schemas.Port) bool { return p.Name == string(*port) })
	switch n, isNumber := port.Int(); {
	case *port == "":
		errs.add(path, "is required", remedy)
	case isNumber:
		errs.checkRange(path, n, 1, lastPort)
		*port = schemas.IntOrString(strconv.Itoa(n))
	case at < 0:
		errs.add(path, fmt.Sprintf("the app has no port %.80q", *port), remedy)
	case ports[at].Protocol == schemas.UDP:
		errs.add(path, fmt.Sprintf("the port %.80q is for UDP", *port), "name a TCP port, or use exec")
	}
}

func admitLifecycle(parent Path, lifecycle *schemas.Lifecycle, spec *schemas.AppSpec, errs *FieldErrors) {
	if written := lifecycle.StopSignal; written != "" {
		if lifecycle.StopSignal = strings.ToUpper(written); !unicode.IsDigit(rune(written[0])) {
			lifecycle.StopSignal = "SIG" + strings.TrimPrefix(lifecycle.StopSignal, "SIG")
		}
		if !signalName.MatchString(lifecycle.StopSignal) {
			errs.add(parent.Field("stopSignal"), fmt.Sprintf("%.80q is not a signal", written), "write one such as SIGQUIT")
		}
	}
	path, hook := parent.Field("preStop"), lifecycle.PreStop
	if hook == nil {
		return
	}
	errs.checkOne(path, []string{"exec", "httpGet", "sleep"}, hook.Exec != nil, hook.HTTPGet != nil, hook.Sleep != nil)
	checkExec(path.Field("exec"), hook.Exec, errs)
	admitHTTP(path.Field("httpGet"), hook.HTTPGet, spec.Ports, errs)
	seconds, grace := path.Field("sleep").Field("seconds"), *spec.TerminationGracePeriodSeconds
	if hook.Sleep != nil && errs.checkRange(seconds, hook.Sleep.Seconds, 0, daySeconds) && hook.Sleep.Seconds > grace {
		errs.add(seconds, fmt.Sprintf("%d is longer than the grace period of %d", hook.Sleep.Seconds, grace), "lower it, or raise spec.terminationGracePeriodSeconds")
	}
}
