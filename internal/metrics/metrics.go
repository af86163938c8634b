// Package metrics serves a member's health and its totals over HTTP.
package metrics

import (
	"fmt"
	"maps"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/algorithms"
)

// Handler serves /healthz, /readyz and /metrics. current gives the group of the member's view,
// and is nil for a member that is still joining.
func Handler(current func() *actors.Group) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if current != nil {
		current().Metrics() // It starts the timing of calls.
		registry.MustRegister(collector(current))
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if current != nil {
			current().Metrics() // It returns only if the executor turns.
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if why := unready(current); why != "" {
			http.Error(w, why, http.StatusServiceUnavailable)
		} else {
			_, _ = fmt.Fprintln(w, "ok")
		}
	})
	return mux
}

func unready(current func() *actors.Group) string {
	if current == nil {
		return "waiting for the group"
	}
	g := current()
	switch m := g.Metrics(); {
	case !m.Open:
		return "leaving"
	case m.Outdated:
		return "waiting for the next view"
	case m.Lost > 0:
		return fmt.Sprintf("%d of %d members are gone", m.Lost, g.Size())
	}
	return ""
}

type collector func() *actors.Group

// Describe promises nothing, since the rank in the labels changes with the view.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	g := c()
	m := g.Metrics()
	emit := func(kind prometheus.ValueType, name, help string, value float64, extra prometheus.Labels) {
		labels := prometheus.Labels{"rank": strconv.Itoa(g.Rank())}
		maps.Copy(labels, extra)
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("muster_"+name, help, nil, labels), kind, value)
	}
	const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue
	for _, op := range algorithms.Operations() {
		labels := prometheus.Labels{"op": op.String()}
		emit(counter, "calls_total", "Calls that have ended.", float64(m.Calls[op]), labels)
		emit(counter, "call_failures_total", "Calls that have ended in an error.", float64(m.Failures[op]), labels)
	}
	emit(counter, "wait_seconds_total", "Time in calls until every rank needed had joined in. A slow rank waits least.", m.Waiting.Seconds(), nil)
	emit(counter, "transfer_seconds_total", "Time in calls after their first chunk was through.", m.Transferring.Seconds(), nil)
	emit(counter, "sent_bytes_total", "Payload sent.", float64(m.BytesSent), nil)
	emit(counter, "received_bytes_total", "Payload received.", float64(m.BytesReceived), nil)
	emit(gauge, "calls_running", "Calls that have not ended.", float64(m.Running), nil)
	emit(gauge, "links", "Open links.", float64(m.Links), nil)
	emit(gauge, "view", "Number of the view.", float64(g.ViewNumber()), nil)
	emit(gauge, "members", "Members of the view.", float64(g.Size()), nil)
	emit(gauge, "members_gone", "Members that have left, exited or gone silent.", float64(m.Lost), nil)
}
