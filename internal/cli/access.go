package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/settings"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) token() *cobra.Command {
	var request schemas.TokenRequest
	create := c.brief(&cobra.Command{
		Use: "create --role node|admin", Short: "Print a new token, which cannot be shown again", Args: arguments(0, 0),
	}, func(ctx context.Context, centre *client.Client, _ []string) error {
		if request.Role == "" {
			return errors.New("--role is missing; use node for skerry-agent --join, or admin for skerry login")
		}
		token, err := centre.CreateToken(ctx, request)
		if err != nil {
			return err
		}
		return show(c, token, func(p *page) { p.row(token.Token) })
	})
	create.Flags().StringVar(&request.Role, "role", "", "node, to join any number of nodes, or admin")
	create.Flags().StringVar(&request.Site, "site", "", "the only site that a node's token admits")
	return group("token", "Make tokens for nodes and people", create)
}

func (c *cli) login() *cobra.Command {
	var given string
	command := &cobra.Command{
		Use: "login URL", Short: "Set up this machine to operate a centre", Args: arguments(1, 1),
		Long: "Set up this machine to operate a centre. It takes a token from skerry token create --role admin:\n" +
			"from --token, from $SKERRY_TOKEN, or else from standard input.",
		RunE: func(command *cobra.Command, args []string) error {
			text := cmp.Or(given, os.Getenv("SKERRY_TOKEN"))
			if text == "" {
				text = c.askForToken()
			}
			token, err := identity.ParseToken(text)
			if err != nil {
				return err
			}
			config := client.Config{Server: args[0], Token: token.String(), Pin: token.Pin}
			if !strings.Contains(config.Server, "://") {
				config.Server = "https://" + config.Server
			}
			centre, err := client.New(config)
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(command.Context(), requestTimeout)
			defer cancel()
			if _, err := centre.Policy(ctx); err != nil {
				return err
			}
			if err := settings.Write(settings.UserPath(), config); err != nil {
				return err
			}
			c.sayf("Signed in to %s. The settings are in %s.", config.Server, settings.UserPath())
			return nil
		},
	}
	command.Flags().StringVar(&given, "token", "", "an admin's token")
	return command
}

// askForToken returns what it could read; anything short of a token is refused afterwards.
func (c *cli) askForToken() string {
	if !isTerminal(os.Stdin) {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		return line
	}
	c.sayf("Paste an admin's token (it will not be shown):")
	line, _ := term.ReadPassword(int(os.Stdin.Fd()))
	return string(line)
}
