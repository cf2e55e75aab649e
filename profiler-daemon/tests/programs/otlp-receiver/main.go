// Runs the OpenTelemetry collector's OTLP receiver at the address in the first argument, and prints a line of JSON for
// each profile that it decodes.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/xreceiver"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/zap"
)

type frame struct {
	Function   string         `json:"function"`
	File       string         `json:"file"`
	Line       int64          `json:"line"`
	Inlined    bool           `json:"inlined"`
	Module     string         `json:"module"`
	Attributes map[string]any `json:"attributes"`
}

type sample struct {
	// From the root.
	Frames     []frame        `json:"frames"`
	Values     []int64        `json:"values"`
	Attributes map[string]any `json:"attributes"`
}

type profile struct {
	ID       string         `json:"id"`
	Resource map[string]any `json:"resource"`
	Start    uint64         `json:"start"`
	Duration uint64         `json:"duration"`
	Type     string         `json:"type"`
	Period   int64          `json:"period"`
	Samples  []sample       `json:"samples"`
}

type dictionary struct{ pprofile.ProfilesDictionary }

func (d dictionary) text(index int32) string { return d.StringTable().At(int(index)) }

func (d dictionary) attributes(lists ...pcommon.Int32Slice) map[string]any {
	all := map[string]any{}
	for _, list := range lists {
		for _, index := range list.All() {
			attribute := d.AttributeTable().At(int(index))
			all[d.text(attribute.KeyStrindex())] = attribute.Value().AsRaw()
		}
	}
	return all
}

func (d dictionary) frames(stack int32) []frame {
	frames := []frame{}
	for _, index := range d.StackTable().At(int(stack)).LocationIndices().All() {
		location := d.LocationTable().At(int(index))
		mapping := d.MappingTable().At(int(location.MappingIndex()))
		for position, line := range location.Lines().All() {
			function := d.FunctionTable().At(int(line.FunctionIndex()))
			frames = append(frames, frame{
				Function:   d.text(function.NameStrindex()),
				File:       d.text(function.FilenameStrindex()),
				Line:       line.Line(),
				Inlined:    position < location.Lines().Len()-1,
				Module:     d.text(mapping.FilenameStrindex()),
				Attributes: d.attributes(location.AttributeIndices(), mapping.AttributeIndices()),
			})
		}
	}
	slices.Reverse(frames)
	return frames
}

func (d dictionary) profile(resource pcommon.Resource, from pprofile.Profile) profile {
	name := func(kind pprofile.ValueType) string {
		return d.text(kind.TypeStrindex()) + ":" + d.text(kind.UnitStrindex())
	}
	decoded := profile{
		ID:       from.ProfileID().String(),
		Resource: resource.Attributes().AsRaw(),
		Start:    uint64(from.Time()),
		Duration: from.DurationNano(),
		Type:     name(from.SampleType()) + ":" + name(from.PeriodType()),
		Period:   from.Period(),
	}
	for _, each := range from.Samples().All() {
		attributes := d.attributes(each.AttributeIndices())
		decoded.Samples = append(decoded.Samples, sample{d.frames(each.StackIndex()), each.Values().AsRaw(), attributes})
	}
	return decoded
}

func show(_ context.Context, request pprofile.Profiles) error {
	names, out := dictionary{request.Dictionary()}, json.NewEncoder(os.Stdout)
	for _, resource := range request.ResourceProfiles().All() {
		for _, scope := range resource.ScopeProfiles().All() {
			for _, each := range scope.Profiles().All() {
				if err := out.Encode(names.profile(resource.Resource(), each)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

type host struct{}

func (host) GetExtensions() map[component.ID]component.Component { return nil }

func start(ctx context.Context, address string) error {
	factory := otlpreceiver.NewFactory().(xreceiver.Factory)
	config := factory.CreateDefaultConfig()
	if err := confmap.NewFromStringMap(map[string]any{"protocols::http::endpoint": address}).Unmarshal(config); err != nil {
		return err
	}
	next, err := xconsumer.NewProfiles(show)
	if err != nil {
		return err
	}
	settings := receiver.Settings{ID: component.NewID(factory.Type()), TelemetrySettings: component.TelemetrySettings{
		Logger:         zap.NewNop(),
		TracerProvider: tracenoop.NewTracerProvider(),
		MeterProvider:  metricnoop.NewMeterProvider(),
		Resource:       pcommon.NewResource(),
	}}
	server, err := factory.CreateProfiles(ctx, settings, config, next)
	if err != nil {
		return err
	}
	return server.Start(ctx, host{})
}

func main() {
	if err := start(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
	fmt.Fprintln(os.Stderr, "listening")
	select {}
}
