//! `who-knows`

use a2a_ledger::{
    audit::{Inquiry, Knowledge, Learned, WhoKnows, story::Quote},
    view::Mask,
};
use serde_json::json;

use super::told::{caveats, delivery};
use crate::{
    context::Context,
    error::Result,
    output::{Line, Output, Text, bold, csv, dim, warn, words},
    present,
};

const CSV_HEADER: &str =
    "conversation,agent,fact,version,value,how,turn,sent_at,endpoint,delivery,stale,partial,recorded_in";

/// List the agents that know a fact, or anything about a person
///
/// It covers every conversation, and also lists an agent that gave us the value.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("about").args(["fact", "subject"]).required(true).multiple(true))]
pub struct Args {
    /// The fact's name
    #[arg(long, value_name = "NAME")]
    fact: Option<String>,
    /// Only conversations that hold this person's data
    #[arg(long)]
    subject: Option<String>,
    /// Print CSV for a spreadsheet
    #[arg(long)]
    csv: bool,
}

pub async fn run(args: Args, cx: &Context) -> Result<Output> {
    let inquiry = args.fact.iter().fold(Inquiry::default().reveal(cx.globals.reveal), Inquiry::fact);
    let answer = cx.reader()?.who_knows(&args.subject.iter().fold(inquiry, Inquiry::subject))?;
    let text = match args.csv && !cx.globals.json {
        true => csv(CSV_HEADER, answer.disclosures.iter().map(|known| json!(known))),
        false => text(&args, &answer),
    };
    if !answer.near_matches.is_empty() && !cx.globals.json {
        cx.printer.note(&present::near_matches(&answer.near_matches, "Not included"));
    }
    Ok(present::with_unreadable(Output::new(&answer, text), &answer.unreadable))
}

fn text(args: &Args, answer: &WhoKnows) -> Text {
    let conversations = words::count(answer.conversations, "conversation");
    let agents = words::list(&answer.agents);
    let mut text = Text::new();
    if !answer.unreadable.is_empty() {
        text.line(warn("This covers only the conversations that can be read."));
    }
    text.line(match (&args.fact, answer.conversations, answer.agents.is_empty()) {
        (Some(fact), 0, _) if args.subject.is_some() => {
            format!("No conversation of this subject has the fact {fact}.").into()
        }
        (Some(fact), 0, _) => format!("No conversation has the fact {fact}.").into(),
        (None, 0, _) => "No conversation has this subject.".into(),
        (Some(fact), _, true) => format!("No agent knows {fact}, which is in {conversations}.").into(),
        (None, _, true) => format!("Nothing was sent in this subject's {conversations}.").into(),
        (Some(fact), _, false) => Line::from(format!("{fact} is in {conversations}, and is known to ")) + bold(agents),
        (None, _, false) => Line::from(format!("This subject's {conversations} reached ")) + bold(agents),
    });
    if !answer.disclosures.is_empty() {
        let headings = ["CONVERSATION", "AGENT", "FACT", "VALUE", "TURN", "SENT", "DELIVERY", "NOTES"];
        text.blank().table(&headings, answer.disclosures.iter().map(row));
    }
    text
}

fn row(known: &Knowledge) -> [Line; 8] {
    let how = match known.how {
        Learned::Undeclared => Some("undeclared"),
        Learned::Gave => Some("gave it to us"),
        _ => None,
    };
    let origin = known.recorded_in.as_ref().map_or_else(String::new, |id| format!(" of {id}"));
    [
        (&known.conversation).into(),
        bold(&known.agent),
        Line::from(&known.fact) + dim(format!(" v{}{origin}", known.version)),
        Line::from(Quote::value(&known.value, &Mask::default()).text).clipped(32),
        known.turn.into(),
        known.sent_at.readable().into(),
        delivery(known.delivery),
        caveats(how, known.partial, known.stale),
    ]
}
