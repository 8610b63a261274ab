//! The documents that the API gives, for its OpenAPI description.

use super::openapi::{Field, TURN};

pub(super) const ID: Field = ("conversation", "string!", "The conversation's id");
const STATUS: Field = ("status", "string!", "open, done, abandoned, escalated or expired");
const USED: Field = ("turns_used", "integer!", "How much of the budget is spent");
const DEADLINE: Field = ("deadline", "time!", "When it expires");
const AGENT: Field = ("agent", "string!", "The agent's name");
const TASK: Field = ("task_id", "string?", "The A2A task, once it is known");
const QUESTION: Field = ("question", "string?", "What the agent asked");
const QUESTION_ID: Field = ("question_id", "integer?", "To give to `send` as `question`");
const NEXT: Field = ("next", "integer?", "If there are more, where they start");
const UNREADABLE: Field = ("unreadable", "Unreadable[]", "Conversations that are left out, since they cannot be read");
const NEAR: Field = ("near_matches", "string[]!", "Subjects that differ only in letter case, and were left out");
const REASON: Field = ("reason", "string!", "A stable word in snake case");
const MESSAGE: Field = ("message", "string!", "What happened, for people");
const BLOCKED: Field = ("blocked_by", "Escalation", "From a command: that of the turn that this one is queued behind");
const BUDGET: Field = ("budget", "Budget!", "Extensions included");
const HELD: Field = ("held", "boolean!", "Whether it is under a legal hold");
const CONTEXT: Field = ("context_id", "string?", "The A2A context, once it is known");
const TASK_STATE: Field = ("state", "string!", "The task's state, such as working, input_required or completed");
const FACT_NAME: Field = ("name", "string!", "The fact's name");
const VERSION: Field = ("version", "integer!", "The fact's version, from 1");
const VALUE: Field = ("value", "any!", "Its value in that version");
const SHARE: Field = ("share", "string[]!", "The agents that get it in their summary");
const ON_REQUEST: Field = ("on_request", "string[]!", "The agents that get it when they ask");
const SENSITIVE: Field = ("sensitive", "boolean!", "Whether it is guarded and masked");
const STALE: Field = ("stale", "boolean!", "Whether the agent has not had the newest value");
const PARTIAL: Field = ("partial", "boolean!", "Whether only some leaves of a structured value were found");
const DELIVERY: Field = ("delivery", "string!", "confirmed or possible");
const SENT_AT: Field = ("sent_at", "time!", "When the turn first left");
const ENDPOINT: Field = ("endpoint", "string?", "Where it went");
const STREAM: Field = ("stream", "integer!", "The conversation's internal id");

/// The main fields of each. Documents have more, and later releases may add others.
#[rustfmt::skip]
pub(super) const ALL: &[(&str, &[Field])] = &[
    ("Turn", &[
        ID, TURN, AGENT, CONTEXT, TASK, QUESTION, QUESTION_ID,
        ("message_id", "string!", "The A2A message id, which every attempt shares"),
        ("state", "string!", "queued, working, input_required, auth_required, completed, failed, canceled, rejected, \
            replied, in_doubt or not_sent"),
        ("text", "string?", "The agent's answer as a person would read it: whole, once, and without its reasoning"),
        ("question_parts", "Part[]!", "The question as it came"),
        ("reply", "string?", "The text of the agent's direct or closing message"),
        ("artifacts", "Artifact[]!", "What its task has produced"),
        ("escalation", "Escalation?", "If a person is needed"),
        BLOCKED,
        ("error", "string?", "Why it was not sent, what the agent answered instead, or why its answer is not whole"),
    ]),
    ("Conversation", &[
        ID, STATUS, USED, DEADLINE, BUDGET, HELD,
        ("subjects", "string[]!", "The people whose data it holds"),
        ("turns", "Turn[]!", "In order"),
        ("escalations", "Escalation[]!", "Those that are open"),
        ("threads", "Thread{}!", "By agent"),
        ("facts", "Fact{}", "By name, when it is read"),
    ]),
    ("Brief", &[
        ID, STATUS, USED, DEADLINE,
        ("agents", "string[]!", "Those that it has a thread with"),
        ("waiting", "integer!", "How many items it has in the inbox"),
        ("match", "Match", "From `find`: what the id names"),
    ]),
    ("Listing", &[("conversations", "Brief[]!", "The conversations"), NEXT, UNREADABLE]),
    ("Unreadable", &[STREAM, REASON, MESSAGE]),
    ("Waiting", &[
        ID, TURN, AGENT, TASK, QUESTION, QUESTION_ID,
        ("reason", "string!", "An escalation's reason, `question` or `authorization`"),
        ("since", "time!", "When it began to wait"),
        ("error", "string?", "What went wrong, where the turn has an error to show"),
        ("actions", "Remedy[]!", "The ways to settle it, the likeliest first"),
    ]),
    ("Inbox", &[("total", "integer!", "On all pages"), ("inbox", "Waiting[]!", "Oldest first"), NEXT, UNREADABLE]),
    ("Log", &[ID, ("records", "Record[]!", "Oldest first"), NEXT]),
    ("Record", &[
        STREAM,
        ("seq", "integer!", "Its place in the conversation, from 1"),
        ("position", "integer!", "Its place in the whole log"),
        ("time", "time!", "When it was decided"),
        ("inputs", "any[]!", "What came in, as stored"),
        ("events", "any[]!", "What was decided from it, as stored"),
    ]),
    ("Artifact", &[
        ("id", "string!", "Unique in its task"),
        ("name", "string?", "For people"),
        ("parts", "Part[]!", "Its content"),
    ]),
    ("Escalation", &[REASON, TURN, ("since", "time!", "When it was raised")]),
    ("Budget", &[("turns", "integer!", "In the whole conversation"), ("turns_per_task", "integer!", "In any one task")]),
    ("Thread", &[CONTEXT, ("tasks", "Task[]!", "Oldest first")]),
    ("Task", &[
        ("id", "string!", "The agent's id for it"),
        TASK_STATE, CONTEXT,
        ("cancel", "string?", "What came of cancelling it: confirmed, refused or unconfirmed"),
    ]),
    ("Fact", &[VERSION, VALUE, SHARE, ON_REQUEST, SENSITIVE]),
    ("Match", &[
        ("kind", "string!", "conversation, trace, task, context, message, or recorded for any other"),
        ("agent", "string?", "The agent that it concerns"),
        ("turns", "integer[]!", "The turns that have the id"),
    ]),
    ("Remedy", &[("action", "string!", "A stable word, such as answer or resend"), ("effect", "string!", "For people")]),
    ("RecordedFact", &[
        ID, FACT_NAME, VERSION, SHARE, ON_REQUEST, SENSITIVE,
        ("stale", "string[]!", "The agents that hold an older version"),
    ]),
    ("Extension", &[
        ID, BUDGET, DEADLINE,
        ("turns", "Turn[]!", "Those that were held. The one that most needs attention also has its fields here"),
    ]),
    ("Cancellation", &[ID, AGENT, TASK, TASK_STATE, ("cancel", "string!", "confirmed, refused or unconfirmed")]),
    ("Hold", &[ID, HELD]),
    ("Remote", &[ID, ("remote", "RemoteThread{}!", "By agent")]),
    ("RemoteThread", &[
        ("tasks", "RemoteTask[]?", "As the agent sees them now"),
        ("error", "string?", "Or why they could not be read"),
    ]),
    ("RemoteTask", &[
        ("id", "string!", "The task's id"),
        TASK_STATE, CONTEXT,
        ("artifacts", "Artifact[]!", "Its results so far"),
    ]),
    ("Recovery", &[
        ("turns", "Turn[]!", "Those that were unfinished, as they now stand"),
        ("expired", "string[]!", "The conversations that were past their deadline"),
        ("escalations", "Waiting[]!", "All that are open in the ledger"),
    ]),
    ("Receipt", &[
        ("dry_run", "boolean!", "Whether this only says what would happen"),
        ("erased", "Erased[]!", "Those that were erased, or would be"),
        ("kept", "Kept[]!", "Those that were selected and may not be erased"),
        ("agents", "string[]!", "Each has to be asked to forget"),
        NEAR,
        ("beyond_reach", "string[]!", "What erasure cannot reach, for people"),
    ]),
    ("Erased", &[
        ID, STREAM,
        ("records", "integer!", "How many can no longer be read"),
        ("position", "integer?", "Of the record of the erasure"),
        ("time", "time?", "When it was erased"),
        ("actor", "string?", "Who erased it"),
        ("already", "boolean!", "Whether an earlier command did. Then only the agents' names are known"),
        ("told", "Recipient[]!", "Who was told anything, or may have been"),
    ]),
    ("Recipient", &[
        AGENT, DELIVERY,
        ("endpoints", "string[]!", "Where its messages went"),
        ("contexts", "string[]!", "The contexts that they were in"),
        ("tasks", "string[]!", "The tasks that they started or continued"),
    ]),
    ("Kept", &[ID, ("reason", "string!", "held, open or unsettled")]),
    ("Told", &[ID, ("agents", "AgentTold{}!", "By agent")]),
    ("AgentTold", &[
        ("turns", "ToldTurn[]!", "Those whose bytes left, or may have"),
        ("facts", "ToldFact[]!", "Each version of a fact in each of them"),
    ]),
    ("ToldTurn", &[TURN, DELIVERY, SENT_AT, ENDPOINT, ("parts", "Part[]!", "The message, then its summary")]),
    ("ToldFact", &[
        FACT_NAME, VERSION, VALUE, TURN, DELIVERY, STALE, SENSITIVE, PARTIAL,
        ("declared", "boolean!", "Whether the engine put it there. If not, its value was found in the parts"),
    ]),
    ("WhoKnows", &[
        ("agents", "string[]!", "Those that know"),
        ("disclosures", "Knowledge[]!", "Each time that a version of a fact crossed"),
        NEAR,
        ("conversations", "integer!", "How many have the fact, or were read if none was named"),
        UNREADABLE,
    ]),
    ("Knowledge", &[
        ID, AGENT, VERSION, VALUE, TURN, SENT_AT, ENDPOINT, DELIVERY, STALE, PARTIAL,
        ("fact", "string!", "The fact's name"),
        ("how", "string!", "declared, undeclared or gave"),
        ("recorded_in", "string?", "The subject's other conversation that has that version"),
    ]),
    ("Stats", &[
        ("conversations", "integer!", "How many were counted"),
        ("open", "integer!", "How many of them are open"),
        ("ended", "Share{}!", "The others, by status"),
        ("turns", "Share{}!", "By state"),
        ("escalations", "Share{}!", "Those that are open, by reason"),
        ("turns_in_doubt", "integer!", "How many are in doubt now"),
        ("refused_messages", "integer!", "Those stopped because the agent may not know a fact"),
        ("turns_per_finished_conversation", "Spread!", "Turns used"),
        ("input_rounds_per_task", "Spread!", "How many times each asked for input"),
        ("tokens_per_turn", "Spread!", "Where the agent reported any"),
        ("tokens_per_conversation", "Spread!", "Where any agent reported any"),
        ("agents", "AgentStats{}!", "By agent"),
        UNREADABLE,
    ]),
    ("AgentStats", &[
        ("turns", "integer!", "Addressed to it"),
        ("tasks", "integer!", "That it started"),
        ("attempts", "integer!", "At sending those turns"),
        ("doubts", "integer!", "Attempts that left it unknown whether the message ran"),
        ("anomalies", "integer!", "Breaches of the protocol that were worked around"),
    ]),
    ("Share", &[("count", "integer!", "How many"), ("share", "number!", "Of all, from 0 to 1")]),
    ("Spread", &[
        ("count", "integer!", "How many values there are. With none, the figures that follow `total` are null"),
        ("total", "integer!", "Their sum"),
        ("mean", "number?", "Their mean"),
        ("min", "integer?", "The least"),
        ("median", "integer?", "The 50th percentile"),
        ("p95", "integer?", "The 95th percentile"),
        ("max", "integer?", "The greatest"),
    ]),
    ("Part", &[
        ("text", "string", "Text"),
        ("data", "any", "Or structured data"),
        ("raw", "string", "Or a file's bytes, in base64"),
        ("url", "string", "Or a file's address"),
        ("filename", "string", "The file's name"),
        ("mediaType", "string", "Its media type"),
    ]),
    ("ArtifactRef", &[AGENT, ("task", "string!", "The task that made it"), ("artifact", "string!", "Its id")]),
    ("Problem", &[
        ("status", "integer!", "The HTTP status"),
        REASON, MESSAGE,
        ("hint", "string?", "What to do next, for people"),
    ]),
    ("Failure", &[("refused", "Problem", "With status 409: a rule said no"), ("error", "Problem", "With any other")]),
];
