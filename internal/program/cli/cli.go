// Package cli holds what the driver's commands share.
package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register" // for --logging-format=json

	"github.com/intelgpudra/intel-gpu-dra/internal/version"
)

// Run gives a command the logging flags and a context that ends on a signal, runs it, and returns
// the exit code.
func Run(command *cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	defer logs.FlushLogs()

	logging := logsapi.NewLoggingConfiguration()
	logsapi.AddFlags(logging, command.Flags())
	command.PersistentPreRunE = func(*cobra.Command, []string) error { return logsapi.ValidateAndApply(logging, nil) }
	command.Version, command.SilenceUsage, command.CompletionOptions.DisableDefaultCmd = version.Version, true, true
	if command.ExecuteContext(ctx) != nil {
		return 1
	}
	return 0
}

// Choice is a flag that takes one of some words, in any letter case. The first is the default.
func Choice[T ~string](target *T, words ...T) pflag.Value {
	*target = words[0]
	return choice[T]{target, words}
}

type choice[T ~string] struct {
	target *T
	words  []T
}

func (c choice[T]) String() string { return string(*c.target) }

func (c choice[T]) Type() string {
	words := make([]string, len(c.words))
	for i, word := range c.words {
		words[i] = string(word)
	}
	return strings.Join(words, "|")
}

func (c choice[T]) Set(text string) error {
	word := T(strings.ToLower(text))
	if !slices.Contains(c.words, word) {
		return fmt.Errorf("it must be one of %s", c.Type())
	}
	*c.target = word
	return nil
}
