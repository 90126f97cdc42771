package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/schemas"
)

// Deploy an app, and wait until its tasks are ready.
func Example() {
	ctx := context.Background()
	centre, err := client.FromToken(os.Getenv("SKERRY_TOKEN"))
	if err != nil {
		panic(err)
	}
	defer centre.Close()

	spec, _ := json.Marshal(schemas.AppSpec{Image: "nginx:1.27", Replicas: new(2)})
	changes, err := centre.Apply(ctx, []schemas.Manifest{{
		APIVersion: schemas.APIVersion, Kind: schemas.KindApp, Metadata: schemas.Metadata{Namespace: "acme", Name: "web"}, Spec: spec,
	}})
	if err != nil {
		panic(err)
	}
	fmt.Println(changes[0].Name, changes[0].Outcome)

	for range time.Tick(100 * time.Millisecond) {
		app, err := centre.App(ctx, "acme", "web")
		if err != nil {
			panic(err)
		}
		if app.Converged {
			fmt.Println(app.Ready, "of", app.Desired, "ready")
			break
		}
	}
	// Output:
	// web created
	// 2 of 2 ready
}

// A refusal has an HTTP status, and says what to do.
func Example_refusal() {
	centre, err := client.FromToken(os.Getenv("SKERRY_TOKEN"))
	if err != nil {
		panic(err)
	}
	defer centre.Close()

	_, err = centre.Scale(context.Background(), "another", "shop", 3)
	if problem, ok := errors.AsType[*schemas.Problem](err); ok {
		fmt.Println(problem.Status, problem.Detail)
	}
	// Output: 403 forbidden: the token is for the tenant acme, not "another"
}

// Follow an app's events until one of its tasks is ready. To go on later, keep the event's ID for EventFilter.After.
func ExampleClient_Events() {
	centre, err := client.FromToken(os.Getenv("SKERRY_TOKEN"))
	if err != nil {
		panic(err)
	}
	defer centre.Close()

	for event, err := range centre.Events(context.Background(), client.EventFilter{App: "shop", Type: "task", Follow: true}) {
		if err != nil {
			panic(err)
		}
		if event.Type == "skerry.task.ready" {
			fmt.Println(event.Data.App, "is ready in", event.Data.Site)
			break
		}
	}
	// Output: shop is ready in site-1
}

// A request that comes again, late, does not undo what was done since.
func ExampleWithIdempotencyKey() {
	ctx := context.Background()
	centre, err := client.FromToken(os.Getenv("SKERRY_TOKEN"))
	if err != nil {
		panic(err)
	}
	defer centre.Close()

	scale := func(key string, replicas int) {
		ctx := client.WithIdempotencyKey(ctx, key)
		if _, err := centre.Scale(ctx, "acme", "shop", replicas); err != nil {
			panic(err)
		}
		fmt.Println(key, "replayed:", client.Replayed(ctx))
	}
	scale("morning", 5)
	scale("evening", 1)
	scale("morning", 5)

	app, err := centre.App(ctx, "acme", "shop")
	if err != nil {
		panic(err)
	}
	fmt.Println("replicas:", app.Desired)
	// Output:
	// morning replayed: false
	// evening replayed: false
	// morning replayed: true
	// replicas: 1
}

// Read events by JetStream and send an intent, with NATS' own client.
func ExampleParseToken() {
	ctx := context.Background()
	config, err := client.ParseToken(os.Getenv("SKERRY_TOKEN"))
	if err != nil {
		panic(err)
	}
	url := "wss" + config.Server[len("https"):] + schemas.PathPrograms
	conn, err := nats.Connect(url, nats.Token(config.Token), nats.Secure(client.PinnedTLS(config.Pin)), nats.Timeout(time.Minute))
	if err != nil {
		panic(err)
	}
	defer conn.Close()

	js, err := jetstream.New(conn)
	if err != nil {
		panic(err)
	}
	consumer, err := js.CreateOrUpdateConsumer(ctx, schemas.StreamFeed, jetstream.ConsumerConfig{Durable: "audit", FilterSubject: "skerry.feed.acme.app.>"})
	if err != nil {
		panic(err)
	}
	message, err := consumer.Next()
	if err != nil {
		panic(err)
	}
	var event schemas.CloudEvent
	if err := errors.Join(json.Unmarshal(message.Data(), &event), message.Ack()); err != nil {
		panic(err)
	}
	fmt.Println(event.Type, event.Subject)

	intent, _ := json.Marshal(schemas.Intent{Key: "after-" + event.ID, Params: map[string]string{"name": event.Data.App}})
	answer, err := conn.Request(schemas.SubjectIntent+".resume-app", intent, time.Minute)
	if err != nil {
		panic(err)
	}
	var reply schemas.IntentReply
	if err := json.Unmarshal(answer.Data, &reply); err != nil {
		panic(err)
	}
	fmt.Println(reply.Status)
	// Output:
	// skerry.app.applied app/acme/shop
	// 200
}
