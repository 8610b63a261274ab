//! Hands the library's spans to the OpenTelemetry SDK, under the ids that the engine chose.
//!
//! `tracing-opentelemetry` cannot do this. It makes ids of its own, which would match neither the trace id on record
//! nor the `traceparent` that an agent was sent.

use std::{
    collections::HashMap,
    fmt,
    sync::{Mutex, MutexGuard, PoisonError},
    time::SystemTime,
};

use opentelemetry::{
    KeyValue, SpanId, TraceFlags, TraceId, Value,
    trace::{SpanContext, SpanKind, Status},
};
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::{
    Resource,
    trace::{BatchSpanProcessor, Config, SamplingDecision, ShouldSample, SpanData, SpanProcessor},
};
use tracing::{
    field::{Field, Visit},
    span::{Attributes, Id, Record},
};
use tracing_subscriber::{Layer, Registry, filter::filter_fn, layer::Context};

pub struct Spans {
    sampler: Box<dyn ShouldSample>,
    processor: BatchSpanProcessor,
    open: Mutex<HashMap<Id, OpenSpan>>,
}

struct OpenSpan {
    start_time: SystemTime,
    fields: HashMap<&'static str, Value>,
}

impl Spans {
    pub fn new(exporter: SpanExporter, resource: &Resource) -> Self {
        let mut processor = BatchSpanProcessor::builder(exporter).build();
        processor.set_resource(resource);
        // The default configuration has the sampler that `OTEL_TRACES_SAMPLER` names.
        Self { sampler: Config::default().sampler, processor, open: Mutex::default() }
    }

    pub fn layer(&'static self) -> impl Layer<Registry> {
        // Other crates' spans may hold URLs and bodies.
        self.with_filter(filter_fn(|metadata| metadata.is_span() && metadata.target() == "a2a_ledger"))
    }

    /// Sends what is left. That includes the open spans, since an agent may have named one as its parent.
    pub fn shutdown(&self) {
        let open = std::mem::take(&mut *self.open());
        open.into_values().for_each(|span| self.export(span.end()));
        // `Collector` has already reported a failure.
        let _ = self.processor.shutdown();
    }

    /// The sampler sees each span as a root. It then decides by the trace id alone, so all processes agree on a trace.
    fn export(&self, span: SpanData) {
        let trace = span.span_context.trace_id();
        let sampling = self.sampler.should_sample(None, trace, &span.name, &span.span_kind, &span.attributes, &[]);
        if sampling.decision == SamplingDecision::RecordAndSample {
            self.processor.on_end(span);
        }
    }

    fn open(&self) -> MutexGuard<'_, HashMap<Id, OpenSpan>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Layer<Registry> for &'static Spans {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, _: Context<Registry>) {
        let mut span = OpenSpan { start_time: SystemTime::now(), fields: HashMap::new() };
        attributes.record(&mut span);
        self.open().insert(id.clone(), span);
    }

    fn on_record(&self, id: &Id, values: &Record, _: Context<Registry>) {
        self.open().entry(id.clone()).and_modify(|span| values.record(span));
    }

    fn on_close(&self, id: Id, _: Context<Registry>) {
        let Some(span) = self.open().remove(&id) else { return };
        self.export(span.end());
    }
}

impl OpenSpan {
    fn end(mut self) -> SpanData {
        let mut take = |name| self.fields.remove(name).map(|value| value.to_string()).unwrap_or_default();
        let trace_id = TraceId::from_hex(&take("trace_id")).unwrap_or(TraceId::INVALID);
        let span_id = SpanId::from_hex(&take("span_id")).unwrap_or(SpanId::INVALID);
        SpanData {
            span_context: SpanContext::new(trace_id, span_id, TraceFlags::SAMPLED, false, Default::default()),
            parent_span_id: SpanId::from_hex(&take("parent_span_id")).unwrap_or(SpanId::INVALID),
            parent_span_is_remote: false,
            name: take("otel.name").into(),
            span_kind: if take("otel.kind") == "client" { SpanKind::Client } else { SpanKind::Internal },
            status: if take("otel.status_code") == "ERROR" { Status::error("") } else { Status::Unset },
            start_time: self.start_time,
            end_time: SystemTime::now().max(self.start_time),
            attributes: self.fields.into_iter().map(|(name, value)| KeyValue::new(name, value)).collect(),
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            instrumentation_scope: super::scope(),
        }
    }
}

impl Visit for OpenSpan {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.fields.insert(field.name(), value.to_owned().into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.fields.insert(field.name(), i64::try_from(value).unwrap_or(i64::MAX).into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.fields.insert(field.name(), format!("{value:?}").into());
    }
}
