// Package client talks to a Skerry centre: it applies manifests, reads the fleet and follows its events.
// It imports only the standard library and the wire types of package schemas.
//
// A token is all that it needs. Make one with
//
//	skerry token create --role deployer --tenant acme
//
// and give it to [FromToken]:
//
//	centre, err := client.FromToken(os.Getenv("SKERRY_TOKEN"))
//	if err != nil {
//		return err
//	}
//	defer centre.Close()
//	apps, err := centre.Apps(ctx, "acme")
//
// [Client.Apply] returns once a change is stored, and before its tasks run. Ask [Client.App] whether
// the app has converged, or follow [Client.Events].
//
// # Errors and retries
//
// An error that the centre answered with is a [*schemas.Problem], with an HTTP status. One that
// wraps [ErrUnreachable] got no answer, so its change may or may not have been made.
//
// A call moves on to the centre's other servers by itself, and waits for up to 20 seconds for a centre that is
// starting or that limits the token. To repeat a change safely yourself, even from another process,
// make it under [WithIdempotencyKey].
package client
