//! A hosted context's part of the plan.

use projections::{
    Status, TaskState,
    hosted::{HostedContext, HostedTask},
};

use crate::plan::Work;

/// What to be doing for one hosted task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HostedWork {
    /// Let the worker go on with the run that has this number. This never starts one.
    Run(u32),
    /// Wait until the worker has room, then offer to run the interrupted turn again.
    Rerun,
    /// End the conversation that was held for the task, which has itself ended.
    Close,
}

pub(crate) fn plan(context: &HostedContext) -> Vec<Work> {
    let work_for = |task: &HostedTask| match task.run() {
        Some(run) => Some(HostedWork::Run(run)),
        None if task.is_working() => Some(HostedWork::Rerun),
        None => task.left_open().map(|_| HostedWork::Close),
    };
    context.tasks.iter().filter_map(|task| work_for(task).map(|work| Work::Hosted(task.id.clone(), work))).collect()
}

/// The ways to end an ended task's conversation, to be tried in order. `Done` is refused while anything in it is open.
pub fn endings_for(task: &HostedTask) -> &'static [Status] {
    if task.state == TaskState::Completed { &[Status::Done, Status::Abandoned] } else { &[Status::Abandoned] }
}
