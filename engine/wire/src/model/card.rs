//! What an agent says about itself. A text that a card leaves out is empty.

use projections::{Binding, Protocol};

#[derive(Debug, PartialEq)]
pub struct AgentCard<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub version: &'a str,
    /// In the agent's order of preference.
    pub interfaces: Vec<Interface<'a>>,
    pub streaming: bool,
    pub push: bool,
    pub skills: Vec<Skill<'a>>,
}

/// One way to call an agent. A binding or a version that we do not speak is None.
#[derive(Debug, PartialEq)]
pub struct Interface<'a> {
    pub url: &'a str,
    pub binding: Option<Binding>,
    pub protocol: Option<Protocol>,
    pub tenant: Option<&'a str>,
}

impl<'a> Interface<'a> {
    pub fn new(url: &'a str, binding: Binding, protocol: Protocol) -> Self {
        Self { url, binding: Some(binding), protocol: Some(protocol), tenant: None }
    }
}

#[derive(Debug, PartialEq)]
pub struct Skill<'a> {
    pub id: &'a str,
    pub name: &'a str,
    pub description: &'a str,
    pub tags: Vec<&'a str>,
}
