//! The smallest Word, Excel and PowerPoint files that libraries open. Each is a zip archive of XML parts.

use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;

use super::LINE;

const SCHEMAS: &str = "http://schemas.openxmlformats.org";

/// Its path, its kind, its content with `§` for its namespaces, and the parts that it refers to.
type Part = (&'static str, &'static str, &'static str, &'static [usize]);

const WORD: &[Part] = &[(
    "word/document.xml",
    "document.main",
    "<w:document §><w:body><w:p><w:r><w:t>¶</w:t></w:r></w:p><w:sectPr/></w:body></w:document>",
    &[],
)];
const EXCEL: &[Part] = &[
    (
        "xl/workbook.xml",
        "sheet.main",
        r#"<workbook §><sheets><sheet name="Sheet1" sheetId="1" r:id="rId1"/></sheets></workbook>"#,
        &[1],
    ),
    (
        "xl/worksheets/sheet1.xml",
        "worksheet",
        r#"<worksheet §><sheetData><row r="1"><c r="A1" t="inlineStr"><is><t>¶</t></is></c><c r="B1"><v>1</v></c></row></sheetData></worksheet>"#,
        &[],
    ),
];
/// `∆` is a page with nothing on it.
const POWERPOINT: &[Part] = &[
    (
        "ppt/presentation.xml",
        "presentation.main",
        r#"<p:presentation §><p:sldMasterIdLst><p:sldMasterId id="2147483648" r:id="rId1"/></p:sldMasterIdLst><p:sldIdLst><p:sldId id="256" r:id="rId3"/></p:sldIdLst><p:sldSz cx="9144000" cy="6858000"/></p:presentation>"#,
        &[1, 3],
    ),
    (
        "ppt/slideMasters/slideMaster1.xml",
        "slideMaster",
        r#"<p:sldMaster §>∆<p:sldLayoutIdLst><p:sldLayoutId id="2147483649" r:id="rId2"/></p:sldLayoutIdLst></p:sldMaster>"#,
        &[2],
    ),
    ("ppt/slideLayouts/slideLayout1.xml", "slideLayout", "<p:sldLayout §>∆</p:sldLayout>", &[1]),
    ("ppt/slides/slide1.xml", "slide", "<p:sld §>∆</p:sld>", &[2]),
];
const PAGE: &str = r#"<p:cSld><p:spTree><p:nvGrpSpPr><p:cNvPr id="1" name=""/><p:cNvGrpSpPr/><p:nvPr/></p:nvGrpSpPr><p:grpSpPr/></p:spTree></p:cSld>"#;

/// `None` for a name that asks for no archive.
pub fn archive_for(path: &str) -> Option<Vec<u8>> {
    let files = match path.rsplit_once('.')?.1 {
        "docx" => package("wordprocessingml", ":w", WORD),
        "xlsx" => package("spreadsheetml", "", EXCEL),
        "pptx" => package("presentationml", ":p", POWERPOINT),
        "zip" => vec![("notes.txt".to_owned(), LINE.to_owned())],
        _ => return None,
    };
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        archive
            .start_file(name, SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored))
            .ok()?;
        archive.write_all(content.as_bytes()).ok()?;
    }
    Some(archive.finish().ok()?.into_inner())
}

fn package(markup: &str, prefix: &str, parts: &[Part]) -> Vec<(String, String)> {
    let namespaces = format!(
        r#"xmlns{prefix}="{SCHEMAS}/{markup}/2006/main" xmlns:r="{SCHEMAS}/officeDocument/2006/relationships""#
    );
    let relationships = |targets: &[usize]| {
        let one = |at: &usize| {
            let (path, kind) = (parts[*at].0, if *at == 0 { "officeDocument" } else { parts[*at].1 });
            format!(
                r#"<Relationship Id="rId{at}" Type="{SCHEMAS}/officeDocument/2006/relationships/{kind}" Target="/{path}"/>"#
            )
        };
        format!(
            r#"<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{}</Relationships>"#,
            targets.iter().map(one).collect::<String>()
        )
    };
    let mut types =
        r#"<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>"#
            .to_owned();
    let mut files = vec![("_rels/.rels".to_owned(), relationships(&[0]))];
    for (path, kind, content, targets) in parts {
        types += &format!(
            r#"<Override PartName="/{path}" ContentType="application/vnd.openxmlformats-officedocument.{markup}.{kind}+xml"/>"#
        );
        files.push(((*path).to_owned(), content.replace('§', &namespaces).replace('¶', LINE).replace('∆', PAGE)));
        files.extend(
            path.rsplit_once('/').map(|(folder, name)| (format!("{folder}/_rels/{name}.rels"), relationships(targets))),
        );
    }
    files.push((
        "[Content_Types].xml".to_owned(),
        format!(r#"<Types xmlns="{SCHEMAS}/package/2006/content-types">{types}</Types>"#),
    ));
    files
}
