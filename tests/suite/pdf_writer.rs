//! Writes small PDFs. Text is Courier at 10 points, so a character is 6 points wide. Heights count from the top.
#![cfg(feature = "documents")]

use formwork::document::{Document, Inputs};

pub const CHARACTER: f64 = 6.0;
pub const HEIGHT: f64 = 800.0;

pub fn text(x: f64, y: f64, words: &str) -> String {
    let escaped = words.replace('(', "\\(").replace(')', "\\)");
    format!("BT /F 10 Tf {x:.2} {:.2} Td ({escaped}) Tj ET\n", HEIGHT - y)
}

/// Lines of text from `y` down, 12 points apart.
pub fn lines(x: f64, y: f64, lines: &[&str]) -> String {
    lines.iter().zip(0..).map(|(line, index)| text(x, y + 12.0 * f64::from(index), line)).collect()
}

pub fn rule(x: f64, y: f64, to_x: f64, to_y: f64) -> String {
    format!("{x} {} m {to_x} {} l S\n", HEIGHT - y, HEIGHT - to_y)
}

pub fn stream(entries: &str, content: &[u8]) -> Vec<u8> {
    [format!("<< {entries} /Length {} >>\nstream\n", content.len()).as_bytes(), content, b"\nendstream"].concat()
}

#[derive(Default)]
pub struct Pdf {
    /// Each page's content stream.
    pub pages: Vec<Vec<u8>>,
    /// More entries for the catalogue, and for each page.
    pub catalogue: String,
    pub page_entries: String,
    /// More objects, numbered from 4.
    pub objects: Vec<Vec<u8>>,
}

impl Pdf {
    pub fn of(pages: &[String]) -> Self {
        Self { pages: pages.iter().map(|content| stream("", content.as_bytes())).collect(), ..Self::default() }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let first = 4 + self.objects.len();
        let kids: String = (0..self.pages.len()).map(|page| format!("{} 0 R ", first + 2 * page)).collect();
        let mut objects: Vec<Vec<u8>> = vec![
            format!("<< /Type /Catalog /Pages 2 0 R {} >>", self.catalogue).into(),
            format!("<< /Type /Pages /Count {} /Kids [{kids}] >>", self.pages.len()).into(),
            "<< /Type /Font /Subtype /Type1 /BaseFont /Courier /Encoding /WinAnsiEncoding >>".into(),
        ];
        objects.extend(self.objects.clone());
        for content in &self.pages {
            let (number, entries) = (objects.len() + 2, &self.page_entries);
            let page = "/Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Resources << /Font << /F 3 0 R >> >>";
            objects.extend([format!("<< {page} /Contents {number} 0 R {entries} >>").into(), content.clone()]);
        }
        let (mut bytes, mut table) = (b"%PDF-1.7\n".to_vec(), String::new());
        for (object, number) in objects.iter().zip(1..) {
            table += &format!("{:010} 00000 n \n", bytes.len());
            bytes.extend([format!("{number} 0 obj\n").as_bytes(), object, b"\nendobj\n"].concat());
        }
        let (size, start) = (objects.len() + 1, bytes.len());
        let trailer = format!("trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{start}\n%%EOF\n");
        [bytes, format!("xref\n0 {size}\n0000000000 65535 f \n{table}{trailer}").into()].concat()
    }

    pub fn read(&self) -> Document {
        read(&self.bytes()).unwrap()
    }
}

pub fn read(bytes: &[u8]) -> Result<Document, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.pdf");
    std::fs::write(&path, bytes).unwrap();
    formwork::document::read(&Inputs::new([path]), &crate::binary::without_ocr()).unwrap().next().unwrap().document
}

pub fn page_text(content: String) -> String {
    Pdf::of(&[content]).read().text
}

pub fn warnings(document: &Document) -> Vec<String> {
    document.warnings.iter().map(ToString::to_string).collect()
}
