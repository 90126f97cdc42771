package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/spf13/cobra"
	"golang.org/x/oauth2"
	"golang.org/x/term"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/settings"
	"github.com/skerry-edge/skerry/schemas"
)

type loginOptions struct {
	token, pin, idTokenFile string
	oidc                    bool
	signIn                  schemas.SignIn
}

func (c *cli) login() *cobra.Command {
	var o loginOptions
	command := &cobra.Command{
		Use: "login URL", Short: "Set up this machine to operate a centre", Args: arguments(1, 1),
		Long: "Set up this machine to operate a centre. It takes a token from skerry token create: from --token,\n" +
			"from $SKERRY_TOKEN, or else from standard input. With --oidc, you sign in with your identity provider.",
		RunE: func(command *cobra.Command, args []string) error { return c.logIn(command.Context(), args[0], o) },
	}
	flags := command.Flags()
	flags.StringVar(&o.token, "token", "", "a token")
	flags.BoolVar(&o.oidc, "oidc", false, "sign in by OpenID Connect, with a code that you enter in a browser")
	flags.StringVar(&o.pin, "pin", "", "with --oidc: the pin in the centre's config.yaml (default: that of your last login)")
	flags.StringVar(&o.idTokenFile, "id-token-file", "", "with --oidc: a file that holds an ID token, as a CI system gives one")
	flags.StringVar(&o.signIn.Provider, "provider", "", "with --oidc: which IdentityProvider, if there are several")
	flags.StringVar(&o.signIn.Role, "role", "", "with --oidc: which of your roles (default: the first that is granted)")
	flags.StringVar(&o.signIn.Tenant, "tenant", "", "with --oidc: which of your tenants")
	return command
}

func (c *cli) logIn(ctx context.Context, server string, o loginOptions) (err error) {
	// A server takes the token in its own settings for its admin's.
	if _, err := os.Stat(filepath.Join(filepath.Dir(settings.UserPath()), identity.KeyFile)); err == nil {
		return fmt.Errorf("%s is in a centre's data folder, and holds its admin's token; unset $SKERRY_CONFIG, or name another file", settings.UserPath())
	}
	if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	text := cmp.Or(o.token, os.Getenv("SKERRY_TOKEN"))
	if o.oidc || o.idTokenFile != "" {
		if text, err = c.signIn(ctx, server, o); err != nil {
			return err
		}
	} else if text == "" {
		text = c.askForToken()
	}
	token, err := identity.ParseToken(text)
	if err != nil {
		return err
	}
	config := client.Config{Server: server, Token: token.String(), Pin: token.Pin}
	centre, err := client.New(config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	own, err := centre.Identity(ctx)
	if err != nil {
		return err
	}
	config.Others = slices.DeleteFunc(own.Servers, func(url string) bool { return url == server })
	if err := settings.Write(settings.UserPath(), config); err != nil {
		return err
	}
	c.sayf("Signed in to %s as %s. The settings are in %s.", server, printable(describeHolder(own.Token)), settings.UserPath())
	return nil
}

// askForToken returns what it could read; anything short of a token is refused afterwards.
func (c *cli) askForToken() string {
	if !isTerminal(os.Stdin) {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		return line
	}
	c.sayf("Paste a token (it will not be shown):")
	line, _ := term.ReadPassword(int(os.Stdin.Fd()))
	return string(line)
}

func (c *cli) signIn(ctx context.Context, server string, o loginOptions) (string, error) {
	if last, err := settings.Read(settings.UserPath()); err == nil && last.Server == server {
		o.pin = cmp.Or(o.pin, last.Pin)
	}
	if o.pin == "" && strings.HasPrefix(server, "https://") {
		return "", errors.New("--pin is missing, and without it any server could pass for the centre; an admin finds it in the centre's config.yaml")
	}
	centre, err := client.New(client.Config{Server: server, Pin: o.pin})
	if err != nil {
		return "", err
	}
	defer centre.Close()
	providers, err := centre.Providers(ctx)
	if err != nil {
		return "", err
	}
	var names []string
	for _, provider := range providers {
		names = append(names, provider.Name)
	}
	at := slices.Index(names, o.signIn.Provider)
	switch {
	case len(providers) == 0:
		return "", errors.New("the fleet has no IdentityProvider; an admin applies one")
	case len(providers) == 1 && o.signIn.Provider == "":
		at = 0
	case at < 0:
		return "", fmt.Errorf("give --provider one of: %s", printable(strings.Join(names, ", ")))
	}
	if o.signIn.Provider = names[at]; o.idTokenFile == "" {
		o.signIn.IDToken, err = c.byDevice(ctx, providers[at])
	} else {
		var stored []byte
		stored, err = os.ReadFile(o.idTokenFile)
		o.signIn.IDToken = strings.TrimSpace(string(stored))
	}
	if err != nil {
		return "", err
	}
	token, err := centre.SignIn(ctx, o.signIn)
	return token.Token, err
}

// byDevice gets an ID token by the device flow, which works over SSH too.
func (c *cli) byDevice(ctx context.Context, p schemas.Provider) (string, error) {
	provider, err := oidc.NewProvider(ctx, p.Issuer)
	if err != nil {
		return "", fmt.Errorf("reach the identity provider: %w", err)
	}
	config := oauth2.Config{ClientID: p.ClientID, Endpoint: provider.Endpoint(), Scopes: append([]string{oidc.ScopeOpenID}, p.Scopes...)}
	if config.Endpoint.AuthStyle = oauth2.AuthStyleInParams; config.Endpoint.DeviceAuthURL == "" {
		return "", fmt.Errorf("%s does not offer the device flow; get an ID token another way, and give it to --id-token-file", p.Issuer)
	}
	device, err := config.DeviceAuth(ctx)
	if err != nil {
		return "", fmt.Errorf("ask the identity provider for a code: %w", err)
	}
	c.sayf("Open %s and enter the code %s", printable(cmp.Or(device.VerificationURIComplete, device.VerificationURI)), printable(device.UserCode))
	granted, err := config.DeviceAccessToken(ctx, device)
	if err != nil {
		return "", fmt.Errorf("sign in: %w", err)
	}
	idToken, _ := granted.Extra("id_token").(string) // the centre refuses an empty one
	return idToken, nil
}
