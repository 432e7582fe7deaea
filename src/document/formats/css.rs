//! As much of a page's styles as decides what it shows, and what stands apart.

use scraper::{ElementRef, Html};
use simplecss::{AttributeOperator, PseudoClass, Rule, StyleSheet};

const PROPERTIES: &str = "display visibility opacity overflow height max-height font-size font-family float position \
    margin margin-left margin-right padding padding-left padding-right text-decoration text-decoration-line \
    vertical-align white-space list-style list-style-type";

fn matters(property: &str) -> bool {
    PROPERTIES.split(' ').any(|listed| listed.eq_ignore_ascii_case(property))
}

/// The text of a page's style sheets.
pub fn source(page: &Html) -> String {
    let is_for_screen = |sheet: &ElementRef| sheet.attr("media").is_none_or(|media| matches!(media, "all" | "screen"));
    let sheets = page.root_element().descendent_elements().filter(|element| element.value().name() == "style");
    sheets
        .filter(is_for_screen)
        .flat_map(|sheet| sheet.text())
        .collect::<String>()
        .replace("<!--", "")
        .replace("-->", "")
}

/// A page's rules, the most specific last. Those for certain media or widths are left out.
pub struct Rules<'a>(Vec<Rule<'a>>);

impl<'a> Rules<'a> {
    pub fn parse(source: &'a str) -> Self {
        let mut rules = StyleSheet::parse(source).rules;
        rules.retain(|rule| rule.declarations.iter().any(|declaration| matters(declaration.name)));
        Self(rules)
    }

    pub fn of(&self, element: ElementRef) -> Declared {
        let matching = self.0.iter().filter(|rule| rule.selector.matches(&Element(element)));
        let in_sheets = matching.flat_map(|rule| &rule.declarations).map(|one| (one.name, one.value, one.important));
        let inline = element.attr("style").unwrap_or_default().split(';').filter_map(|declaration| {
            let (name, value) = declaration.split_once(':')?;
            Some((name.trim(), value.split('!').next()?.trim(), value.contains('!')))
        });
        let mut all: Vec<_> = in_sheets.collect();
        all.extend(inline);
        all.sort_by_key(|(.., is_important)| *is_important);
        Declared(all.iter().map(|(name, value, _)| (name.to_ascii_lowercase(), value.to_ascii_lowercase())).collect())
    }
}

/// An element's properties and values. The last wins.
pub struct Declared(Vec<(String, String)>);

impl Declared {
    pub fn get(&self, property: &str) -> Option<&str> {
        self.0.iter().rfind(|(name, _)| name == property).map(|(_, value)| &**value)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether nothing within the element can be seen.
    pub fn hides(&self) -> bool {
        let is_nil = |property| self.get(property).is_some_and(is_zero);
        let is_clipped = self.get("overflow") == Some("hidden") && (is_nil("max-height") || is_nil("height"));
        // A stylesheet's `opacity: 0` is mostly where an animation starts, so it is not counted.
        self.get("display") == Some("none") || is_clipped
    }

    /// Whether the element is a box with room around it, and no part of a word.
    pub fn stands_apart(&self) -> bool {
        let sides = ["margin", "margin-left", "margin-right", "padding", "padding-left", "padding-right"];
        self.get("display").is_some_and(|display| display.starts_with("inline-") || display == "table-cell")
            || matches!(self.get("float"), Some("left" | "right"))
            || matches!(self.get("position"), Some("absolute" | "fixed"))
            || sides.iter().filter_map(|side| self.get(side)).any(|room| !room.split(' ').all(is_zero))
    }
}

pub fn is_zero(length: &str) -> bool {
    length.trim_end_matches(|last: char| last.is_ascii_alphabetic() || last == '%').parse() == Ok(0.0)
}

struct Element<'a>(ElementRef<'a>);

impl simplecss::Element for Element<'_> {
    fn parent_element(&self) -> Option<Self> {
        self.0.parent().and_then(ElementRef::wrap).map(Self)
    }

    fn prev_sibling_element(&self) -> Option<Self> {
        self.0.prev_siblings().find_map(ElementRef::wrap).map(Self)
    }

    fn has_local_name(&self, name: &str) -> bool {
        self.0.value().name().eq_ignore_ascii_case(name)
    }

    fn attribute_matches(&self, name: &str, operator: AttributeOperator) -> bool {
        self.0.value().attrs().any(|(found, value)| found == name && operator.matches(value))
    }

    fn pseudo_class_matches(&self, class: PseudoClass) -> bool {
        class == PseudoClass::FirstChild && self.prev_sibling_element().is_none()
    }
}
