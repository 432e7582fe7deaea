//! What an OpenDocument's styles say of its text.

use crate::document::formats::flow::{Position, Style};
use crate::document::formats::symbols::SymbolFont;
use crate::document::formats::xml::{attribute, children};
use roxmltree::Node;
use std::collections::{HashMap, HashSet};

/// A style that is its own ancestor would otherwise never end.
const MAX_ANCESTORS: usize = 20;

/// How the text within an element is set.
#[derive(Clone, Copy, Default)]
pub struct Look {
    pub style: Style,
    pub font: Option<SymbolFont>,
    pub is_hidden: bool,
}

pub struct Styles<'a> {
    /// Each file has automatic styles of its own, so a name may stand for one in each.
    by_name: HashMap<&'a str, Vec<Node<'a, 'a>>>,
    /// How headings are numbered.
    pub outline: Option<Node<'a, 'a>>,
}

impl<'a> Styles<'a> {
    pub fn new(roots: &[Node<'a, 'a>]) -> Self {
        let mut styles = Self { by_name: HashMap::new(), outline: None };
        let groups = roots.iter().flat_map(Node::children);
        for style in
            groups.filter(|group| group.tag_name().name().ends_with("styles")).flat_map(|group| group.children())
        {
            match (style.tag_name().name(), attribute(style, "name")) {
                ("outline-style", _) => styles.outline = Some(style),
                ("style" | "list-style", Some(name)) => styles.by_name.entry(name).or_default().push(style),
                _ => {}
            }
        }
        styles
    }

    /// The style of a name, as an element means it.
    pub fn named(&self, name: &str, user: Node) -> Option<Node<'a, 'a>> {
        let styles = self.by_name.get(name)?;
        let is_beside = |style: &&Node| std::ptr::addr_eq(style.document(), user.document());
        styles.iter().find(is_beside).or(styles.first()).copied()
    }

    /// An element's style, and then those that it inherits from.
    fn lineage(&self, element: Node) -> impl Iterator<Item = Node<'a, 'a>> {
        let own = attribute(element, "style-name").and_then(|name| self.named(name, element));
        std::iter::successors(own, |style| self.named(attribute(*style, "parent-style-name")?, *style))
            .take(MAX_ANCESTORS)
    }

    /// An attribute of an element's style itself.
    pub fn setting(&self, element: Node, name: &str) -> Option<&'a str> {
        self.lineage(element).find_map(|style| attribute(style, name))
    }

    pub fn property(&self, element: Node, group: &str, name: &str) -> Option<&'a str> {
        self.lineage(element).find_map(|style| attribute(children(style, group).next()?, name))
    }

    pub fn look(&self, element: Node, mut look: Look) -> Look {
        let property = |name| self.property(element, "text-properties", name);
        if let Some(line) = property("text-line-through-style") {
            look.style.is_struck = line != "none";
        }
        // It is `super`, `sub` or a percentage, and then the size.
        if let Some(shift) = property("text-position").and_then(|position| position.split(' ').next()) {
            look.style.position = match shift {
                "0" | "0%" => Position::Normal,
                _ if shift == "sub" || shift.starts_with('-') => Position::Lowered,
                _ => Position::Raised,
            };
        }
        // A font that is declared twice gets a number after its name.
        if let Some(font) = property("font-name").or(property("font-family")) {
            look.font = SymbolFont::named(font).or(SymbolFont::named(font.trim_end_matches(char::is_numeric)));
        }
        look.is_hidden = property("display").map_or(look.is_hidden, |display| display == "none");
        look
    }

    /// The first master page, those that the body's styles ask for, and those that follow any of them.
    pub fn master_pages(&self, roots: &[Node<'a, 'a>], body: Node) -> Vec<Node<'a, 'a>> {
        let groups = roots.iter().flat_map(|root| children(*root, "master-styles"));
        let all: Vec<_> = groups.flat_map(|group| children(group, "master-page")).collect();
        let mut used: HashSet<_> =
            body.descendants().filter_map(|node| self.setting(node, "master-page-name")).collect();
        used.extend(all.first().and_then(|first| attribute(*first, "name")));
        let is_used =
            |master: &Node, used: &HashSet<&str>| attribute(*master, "name").is_some_and(|name| used.contains(name));
        let next: Vec<_> = all
            .iter()
            .filter(|master| is_used(master, &used))
            .filter_map(|master| attribute(*master, "next-style-name"))
            .collect();
        used.extend(next);
        all.into_iter().filter(|master| is_used(master, &used)).collect()
    }
}
