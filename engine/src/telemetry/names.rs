//! The names in spans. OpenTelemetry's GenAI and A2A names may yet change, so none is spelled anywhere else.

/// The target of every span.
pub const TARGET: &str = "a2a_ledger";

pub const INVOKE_AGENT: &str = "invoke_agent";
pub const CANCEL_TASK: &str = "cancel_task";
pub const OPEN_CONVERSATION: &str = "open_conversation";
pub const END_CONVERSATION: &str = "end_conversation";

// What `tracing` has no place for. The `otel.` names are those that its OpenTelemetry bridge reads.
pub const SPAN_NAME: &str = "otel.name";
pub const SPAN_KIND: &str = "otel.kind";
pub const SPAN_STATUS: &str = "otel.status_code";
pub const TRACE_ID: &str = "trace_id";
pub const SPAN_ID: &str = "span_id";
pub const PARENT_ID: &str = "parent_span_id";

pub const OPERATION: &str = "gen_ai.operation.name";
pub const AGENT: &str = "gen_ai.agent.name";
/// The agent's `contextId`, not our conversation.
pub const CONTEXT: &str = "gen_ai.conversation.id";
pub const INPUT_TOKENS: &str = "gen_ai.usage.input_tokens";
pub const OUTPUT_TOKENS: &str = "gen_ai.usage.output_tokens";
pub const SERVER_ADDRESS: &str = "server.address";
pub const SERVER_PORT: &str = "server.port";
pub const ERROR: &str = "error.type";
pub const METHOD: &str = "a2a.method.name";
pub const PROTOCOL: &str = "a2a.protocol.version";
pub const MESSAGE: &str = "a2a.message.id";
pub const TASK: &str = "a2a.task.id";
pub const TASK_STATE: &str = "a2a.task.state";
pub const CONVERSATION: &str = "a2a_ledger.conversation.id";
pub const STATUS: &str = "a2a_ledger.conversation.status";
pub const TURN: &str = "a2a_ledger.turn.number";
pub const TURN_STATE: &str = "a2a_ledger.turn.state";
pub const ATTEMPTS: &str = "a2a_ledger.turn.attempts";
