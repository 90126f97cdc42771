package kubetest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const watchPause = 100 * time.Millisecond

func (c *Cluster) startKubelet(ctx context.Context, t testing.TB) {
	t.Helper()
	port := c.serveStreams(ctx, t)
	capacity := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse(c.options.CPU), corev1.ResourceMemory: resource.MustParse(c.options.Memory),
		corev1.ResourcePods: resource.MustParse("110"),
	}
	var names []string
	for i := range c.options.Nodes {
		name := fmt.Sprint("node-", i+1)
		names = append(names, name)
		must(t, c.call(ctx, http.MethodPost, "/api/v1/nodes", corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
				corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
			}},
			Status: corev1.NodeStatus{
				Capacity: capacity, Allocatable: capacity, NodeInfo: corev1.NodeSystemInfo{OperatingSystem: "linux", Architecture: "amd64"},
				Conditions:      []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()}},
				Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}},
				DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(port)}},
			},
		}, nil))
	}
	go func() {
		for ctx.Err() == nil {
			_ = c.tendPods(ctx, names) // each watch begins with all Pods, so that what failed is tried again
			time.Sleep(watchPause)
		}
	}()
}

func (c *Cluster) tendPods(ctx context.Context, nodes []string) error {
	watch, err := c.open(ctx, http.MethodGet, "/api/v1/pods?watch=1&resourceVersion=0", nil)
	if err != nil {
		return err
	}
	defer func() { _ = watch.Close() }()
	for events := json.NewDecoder(watch); ; {
		var event struct {
			Type   string
			Object corev1.Pod
		}
		if err := events.Decode(&event); err != nil {
			return err
		}
		if event.Type == "DELETED" || !slices.Contains(nodes, event.Object.Spec.NodeName) {
			continue
		}
		err := c.tend(ctx, event.Object)
		if refused, ok := errors.AsType[refusal](err); ok && (refused.code == http.StatusConflict || refused.code == http.StatusNotFound) {
			continue // a later event tells what became of it
		}
		if err != nil {
			return err
		}
	}
}

// tend gives a Pod its status once, so that a test may change it afterwards.
func (c *Cluster) tend(ctx context.Context, pod corev1.Pod) error {
	path := "/api/v1/namespaces/" + pod.Namespace + "/pods/" + pod.Name
	if pod.DeletionTimestamp != nil {
		return c.call(ctx, http.MethodDelete, path, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
		}, nil)
	}
	if pod.Status.StartTime != nil {
		return nil
	}
	now, ready, status := metav1.Now(), corev1.ConditionTrue, &pod.Status
	status.Phase, status.StartTime, status.PodIP, status.HostIP = corev1.PodRunning, &now, c.PodIP, c.PodIP
	for _, container := range pod.Spec.Containers {
		state := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}}
		if strings.Contains(container.Image, "absent") {
			state = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: container.Image + ": not found"}}
			status.Phase, ready = corev1.PodPending, corev1.ConditionFalse
		}
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, State: state, Ready: state.Running != nil, Started: new(state.Running != nil),
		})
	}
	for _, condition := range []corev1.PodConditionType{corev1.ContainersReady, corev1.PodReady} {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: condition, Status: ready, LastTransitionTime: now})
	}
	return c.call(ctx, http.MethodPut, path+"/status", pod, nil)
}
