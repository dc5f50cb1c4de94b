//! Shows Markdown that anyone may have written. No HTML of its own gets through, nothing is loaded
//! for it, and a link leads only to a web page or an e-mail address.

use maud::{Markup, PreEscaped};
use pulldown_cmark::{Alignment, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd};

pub fn render(markdown: &str) -> Markup {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    let mut filter = Filter::default();
    let events = Parser::new_ext(markdown, options).flat_map(|event| filter.pass(event));
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    PreEscaped(html)
}

#[derive(Default)]
struct Filter {
    /// For each link or image that is open, whether it is shown as a link.
    open: Vec<bool>,
    /// The block of HTML that is being read.
    html: String,
}

impl Filter {
    fn pass<'a>(&mut self, event: Event<'a>) -> Vec<Event<'a>> {
        match event {
            // An image becomes a link to it, with its description as the text.
            Event::Start(
                Tag::Link { link_type, dest_url, title, id }
                | Tag::Image { link_type, dest_url, title, id },
            ) => {
                let is_safe = link_type == LinkType::Email || leads_to_the_web(&dest_url);
                let is_shown = is_safe && !self.open.contains(&true);
                self.open.push(is_shown);
                let link = Tag::Link { link_type, dest_url, title, id };
                Vec::from_iter(is_shown.then_some(Event::Start(link)))
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                let was_shown = self.open.pop() == Some(true);
                Vec::from_iter(was_shown.then_some(Event::End(TagEnd::Link)))
            }
            // Generated tables are full of anchors and line breaks, which would be noise as text.
            Event::InlineHtml(tag) => {
                let is_break = tag.trim_end_matches(['>', '/', ' ']).eq_ignore_ascii_case("<br");
                Vec::from_iter(is_break.then_some(Event::HardBreak))
            }
            Event::Start(Tag::HtmlBlock) => Vec::new(),
            Event::Html(line) => {
                self.html.push_str(&line);
                Vec::new()
            }
            Event::End(TagEnd::HtmlBlock) => as_code(std::mem::take(&mut self.html)),
            // The page has its own first heading, and allows no `style` for a column's alignment.
            Event::Start(Tag::Heading { level, id, classes, attrs }) => {
                vec![Event::Start(Tag::Heading { level: lower(level), id, classes, attrs })]
            }
            Event::End(TagEnd::Heading(level)) => vec![Event::End(TagEnd::Heading(lower(level)))],
            Event::Start(Tag::Table(columns)) => {
                vec![Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))]
            }
            other => vec![other],
        }
    }
}

fn leads_to_the_web(url: &str) -> bool {
    let starts_with =
        |start: &str| url.get(..start.len()).is_some_and(|found| found.eq_ignore_ascii_case(start));
    ["https://", "http://", "mailto:"].into_iter().any(starts_with)
}

fn lower(level: HeadingLevel) -> HeadingLevel {
    HeadingLevel::try_from(level as usize + 2).unwrap_or(HeadingLevel::H6)
}

/// A block of HTML as its source text. A comment is left out.
fn as_code(html: String) -> Vec<Event<'static>> {
    if html.trim().starts_with("<!--") && html.trim().ends_with("-->") {
        return Vec::new();
    }
    let block = Tag::CodeBlock(pulldown_cmark::CodeBlockKind::Indented);
    vec![Event::Start(block), Event::Text(html.into()), Event::End(TagEnd::CodeBlock)]
}
