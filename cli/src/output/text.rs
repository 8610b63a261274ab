//! Text for people. It is laid out and escaped only when printed, so nothing can reach a terminal raw, and masking
//! sees each value whole, before it is split into lines or cut short.

use std::{fmt::Display, ops::Add};

use a2a_ledger::{audit::story::Visible, view::Mask};
use anstyle::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Styled pieces of text. Join them with `+`: `bold(name) + " asked " + dim(time)`.
#[derive(Clone, Debug, Default)]
pub struct Line(Vec<Span>);

#[derive(Clone, Debug)]
struct Span {
    text: String,
    style: Style,
    /// The most columns that it may take.
    clip: Option<usize>,
}

fn styled(style: Style, text: impl Display) -> Line {
    Line(vec![Span { text: text.to_string(), style, clip: None }])
}

pub fn bold(text: impl Display) -> Line {
    styled(Style::new().bold(), text)
}

pub fn dim(text: impl Display) -> Line {
    styled(Style::new().dimmed(), text)
}

/// For names, and commands to run.
pub fn accent(text: impl Display) -> Line {
    styled(AnsiColor::Cyan.on_default(), text)
}

pub fn good(text: impl Display) -> Line {
    styled(AnsiColor::Green.on_default(), text)
}

pub fn warn(text: impl Display) -> Line {
    styled(AnsiColor::Yellow.on_default(), text)
}

pub fn bad(text: impl Display) -> Line {
    styled(AnsiColor::Red.on_default().bold(), text)
}

impl<T: Display> From<T> for Line {
    fn from(text: T) -> Self {
        styled(Style::new(), text)
    }
}

impl<T: Into<Line>> Add<T> for Line {
    type Output = Self;
    fn add(mut self, more: T) -> Self {
        self.0.extend(more.into().0);
        self
    }
}

impl Line {
    /// Puts each piece on one line, and cuts it short at this many columns.
    #[must_use]
    pub fn clipped(mut self, columns: usize) -> Self {
        self.0.iter_mut().for_each(|span| span.clip = Some(columns));
        self
    }

    /// The columns that it takes in a terminal.
    pub fn width(&self) -> usize {
        self.0.iter().map(|span| span.shown().width()).sum()
    }

    /// One line for each line break in it.
    fn split(&self) -> Vec<Self> {
        let mut lines = Vec::new();
        let mut line = Self::default();
        for span in &self.0 {
            for (index, piece) in span.text.replace("\r\n", "\n").split('\n').enumerate() {
                if index > 0 {
                    lines.push(std::mem::take(&mut line));
                }
                line.0.push(Span { text: piece.replace('\t', "    "), style: span.style, clip: span.clip });
            }
        }
        if lines.is_empty() || line.width() > 0 {
            lines.push(line);
        }
        lines
    }

    fn render(&self, out: &mut String) {
        for span in self.0.iter().filter(|span| !span.text.is_empty()) {
            *out += &format!("{0}{1}{0:#}", span.style, span.shown());
        }
    }
}

impl Span {
    fn shown(&self) -> String {
        let Some(columns) = self.clip else { return Visible(&self.text).to_string() };
        let text = Visible(&self.text.split_whitespace().collect::<Vec<_>>().join(" ")).to_string();
        if text.width() <= columns {
            return text;
        }
        let mut used = 1;
        let fits = |c: &char| {
            used += c.width().unwrap_or(0);
            used <= columns
        };
        text.chars().take_while(fits).chain(['…']).collect()
    }
}

/// Lines, blocks and tables.
#[derive(Clone, Debug, Default)]
pub struct Text(Vec<Node>);

#[derive(Clone, Debug)]
enum Node {
    Line(Line),
    /// No line break follows it.
    Fragment(Line),
    Block {
        first: Line,
        rest: Line,
        body: Line,
    },
    Table(Vec<Vec<Line>>),
}

impl Text {
    pub fn new() -> Self {
        Self::default()
    }

    /// Exactly one line: a line break in it is shown as `\n`, so an agent cannot forge a line of ours.
    pub fn line(&mut self, line: impl Into<Line>) -> &mut Self {
        self.push(Node::Line(line.into()))
    }

    pub fn lines(&mut self, lines: impl IntoIterator<Item = impl Into<Line>>) -> &mut Self {
        lines.into_iter().fold(self, Self::line)
    }

    pub fn blank(&mut self) -> &mut Self {
        self.line("")
    }

    /// The start or the middle of a line, for text that is printed as it arrives.
    pub fn fragment(&mut self, line: impl Into<Line>) -> &mut Self {
        self.push(Node::Fragment(line.into()))
    }

    /// Text that keeps its line breaks, with `margin` before each line.
    pub fn block(&mut self, margin: impl Into<Line>, body: impl Into<Line>) -> &mut Self {
        let margin = margin.into();
        self.push(Node::Block { first: margin.clone(), rest: margin, body: body.into() })
    }

    /// Text that keeps its line breaks, with `label` before the first line and the others indented to match.
    pub fn hanging(&mut self, label: impl Into<Line>, body: impl Into<Line>) -> &mut Self {
        let first = label.into();
        self.push(Node::Block { rest: " ".repeat(first.width()).into(), first, body: body.into() })
    }

    /// Aligned columns, under `headings` if there are any.
    pub fn table<R>(&mut self, headings: &[&str], rows: impl IntoIterator<Item = R>) -> &mut Self
    where
        R: IntoIterator<Item = Line>,
    {
        let headings = (!headings.is_empty()).then(|| headings.iter().map(dim).collect());
        self.push(Node::Table(headings.into_iter().chain(rows.into_iter().map(Vec::from_iter)).collect()))
    }

    pub fn append(&mut self, more: Self) -> &mut Self {
        self.0.extend(more.0);
        self
    }

    /// Masks every sensitive value.
    pub fn mask(&mut self, mask: &Mask) -> &mut Self {
        if !mask.is_empty() {
            let lines = self.0.iter_mut().flat_map(|node| match node {
                Node::Line(line) | Node::Fragment(line) => vec![line],
                Node::Block { first, rest, body } => vec![first, rest, body],
                Node::Table(rows) => rows.iter_mut().flatten().collect(),
            });
            lines.flat_map(|line| &mut line.0).for_each(|span| span.text = mask.mask_text(&span.text));
        }
        self
    }

    fn push(&mut self, node: Node) -> &mut Self {
        self.0.push(node);
        self
    }

    /// The text with its colours, which the output stream drops where they are not wanted.
    pub(super) fn render(&self) -> String {
        let mut out = String::new();
        for node in &self.0 {
            match node {
                Node::Fragment(line) => line.render(&mut out),
                Node::Line(line) => end_line(line, &mut out),
                Node::Block { first, rest, body } => {
                    for (index, line) in body.split().into_iter().enumerate() {
                        end_line(&(if index == 0 { first } else { rest }.clone() + line), &mut out);
                    }
                }
                Node::Table(rows) => render_table(rows, &mut out),
            }
        }
        out
    }
}

/// A text of one line.
impl From<Line> for Text {
    fn from(line: Line) -> Self {
        Self(vec![Node::Line(line)])
    }
}

fn end_line(line: &Line, out: &mut String) {
    line.render(out);
    out.truncate(out.trim_end_matches(' ').len());
    out.push('\n');
}

fn render_table(rows: &[Vec<Line>], out: &mut String) {
    let widest = |column| rows.iter().filter_map(|row| row.get(column)).map(Line::width).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(widest).collect();
    for row in rows {
        let padded = row.iter().zip(&widths).map(|(cell, width)| cell.clone() + " ".repeat(width - cell.width() + 2));
        end_line(&padded.fold(Line::default(), Add::add), out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_line_of_a_block_escapes_its_margin() {
        let rendered = Text::new().block("| ", "one\r\nError: two\rthree\n").line("a\nb").render();
        assert_eq!(rendered, "| one\n| Error: two\\rthree\na\\nb\n");
    }

    #[test]
    fn columns_align_by_width_in_a_terminal() {
        let rows = [["東京".into(), Line::from("a")], ["x".into(), Line::from("long\ntext here").clipped(8)]];
        assert_eq!(Text::new().table(&[], rows).render(), "東京  a\nx     long te…\n");
    }
}
