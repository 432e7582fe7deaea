//! An equation on one line, such as `A=πr^2`, from Office's markup or from MathML.

use crate::evidence::normalise::with_single_spaces;
use roxmltree::Node;

pub fn linear(equation: Node) -> String {
    with_single_spaces(&write(equation))
}

/// In brackets, unless it is one number or one symbol.
fn grouped(text: &str) -> String {
    let text = text.trim();
    let is_one = text.chars().count() <= 1 || text.chars().all(|character| character.is_numeric());
    if is_one { text.to_owned() } else { format!("({text})") }
}

fn script(mark: char, text: &str) -> String {
    if text.trim().is_empty() { String::new() } else { format!("{mark}{}", grouped(text)) }
}

fn write(node: Node) -> String {
    let name = node.tag_name().name();
    if matches!(name, "t" | "mi" | "mn" | "mo" | "ms" | "mtext") {
        return node.text().unwrap_or_default().to_owned();
    }
    if name.ends_with("Pr") || matches!(name, "annotation" | "annotation-xml" | "mphantom" | "del") {
        return String::new();
    }
    let is_operand = |child: &Node| child.is_element() && !child.tag_name().name().ends_with("Pr");
    let operands: Vec<_> = node.children().filter(is_operand).map(write).collect();
    // Office keeps a bracket or an operator among the properties, unless it is the usual one.
    let property = |wanted: &str, usual: &'static str| {
        let properties = node.children().find(|child| child.tag_name().name().ends_with("Pr"));
        let property = properties.and_then(|all| all.children().find(|child| child.tag_name().name() == wanted));
        property.and_then(|property| property.attributes().next()).map_or(usual, |value| value.value()).to_owned()
    };
    match (name, &operands[..]) {
        ("f", [above, below]) if property("type", "bar") == "noBar" => format!("{above}; {below}"),
        ("f" | "mfrac", [above, below]) => format!(" {}/{} ", grouped(above), grouped(below)),
        ("sSup" | "limUpp" | "msup" | "mover", [base, above]) => format!("{}{} ", base.trim(), script('^', above)),
        ("sSub" | "limLow" | "msub" | "munder", [base, below]) => format!("{}{} ", base.trim(), script('_', below)),
        ("sSubSup" | "msubsup" | "munderover", [base, below, above]) => {
            format!("{}{}{} ", base.trim(), script('_', below), script('^', above))
        }
        ("sPre", [below, above, base]) => format!(" {}{} {base}", script('_', below), script('^', above)),
        ("nary", [below, above, body]) => {
            format!("{}{}{} {body}", property("chr", "∫"), script('_', below), script('^', above))
        }
        ("rad", [degree, body]) | ("mroot", [body, degree]) if !degree.trim().is_empty() => {
            format!("{}^(1/{}) ", grouped(body), grouped(degree))
        }
        ("rad" | "msqrt", _) => format!("√{} ", grouped(&operands.concat())),
        ("d" | "mfenced", _) => {
            let inside = operands.join(if name == "d" { "|" } else { "," });
            format!("{}{}{}", property("begChr", "("), inside.trim(), property("endChr", ")"))
        }
        ("m" | "eqArr" | "mtable" | "oMathPara", _) => operands.join("; "),
        ("mr" | "mtr", _) => operands.join(", "),
        ("func", _) => operands.join(" "),
        _ => operands.concat(),
    }
}
