package cli_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	logsapi "k8s.io/component-base/logs/api/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/program/cli"
	"github.com/intelgpudra/intel-gpu-dra/internal/version"
)

func TestChoice(t *testing.T) {
	for name, c := range map[string]struct {
		args          []string
		want, wantErr string
	}{
		"defaults to the first word": {want: "packed"},
		"takes any letter case":      {args: []string{"--policy=Balanced"}, want: "balanced"},
		"lists the words on a slip":  {args: []string{"--policy=spread"}, want: "packed", wantErr: "one of packed|balanced"},
	} {
		t.Run(name, func(t *testing.T) {
			var got string
			flags := pflag.NewFlagSet("", pflag.ContinueOnError)
			flags.Var(cli.Choice(&got, "packed", "balanced"), "policy", "")
			err := flags.Parse(c.args)
			if got != c.want || (err == nil) != (c.wantErr == "") || !strings.Contains(fmt.Sprint(err), c.wantErr) {
				t.Errorf("got %q, %v; want %q, %q", got, err, c.want, c.wantErr)
			}
		})
	}
}

func TestRun(t *testing.T) {
	fail := func(context.Context) error { return errors.New("no GPU") }
	terminate := func(ctx context.Context) error {
		if err := syscall.Kill(os.Getpid(), syscall.SIGTERM); err != nil {
			return err
		}
		<-ctx.Done()
		return nil
	}
	for name, c := range map[string]struct {
		arg        string
		work       func(context.Context) error
		wantCode   int
		wantOutput string
	}{
		"ends the context on SIGTERM":   {"-v=2", terminate, 0, ""},
		"prints an error without usage": {"-v=0", fail, 1, "Error: no GPU\n"},
		"prints the version":            {"--version", fail, 0, "program version " + version.Version + "\n"},
		"knows the JSON log format":     {"--logging-format=json", func(context.Context) error { return nil }, 0, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Cleanup(func() { _ = logsapi.ResetForTest(nil) })
			var output strings.Builder
			command := &cobra.Command{Use: "program", RunE: func(command *cobra.Command, _ []string) error { return c.work(command.Context()) }}
			command.SetArgs([]string{c.arg})
			command.SetOut(&output)
			command.SetErr(&output)
			if code := cli.Run(command); code != c.wantCode || output.String() != c.wantOutput {
				t.Errorf("got %d, %q; want %d, %q", code, &output, c.wantCode, c.wantOutput)
			}
		})
	}
}
