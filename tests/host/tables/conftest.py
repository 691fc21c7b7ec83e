import zipfile
from xml.sax.saxutils import escape

import pytest

MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
PACKAGE = "http://schemas.openxmlformats.org/package/2006/relationships"
STYLES = {"date": 1, "clock": 2}


def cell_xml(value, place):
    if isinstance(value, str):
        return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
    style, number = (STYLES[value[0]], value[1]) if isinstance(value, tuple) else (0, value)
    return f'<c r="{place}" s="{style}"><v>{number!r}</v></c>'


def sheet_xml(rows):
    body = ""
    for line, row in enumerate(rows, 1):
        cells = [
            cell_xml(value, f"{chr(65 + at)}{line}") for at, value in enumerate(row) if value is not None
        ]
        body += f'<row r="{line}">{"".join(cells)}</row>'
    return f'<worksheet xmlns="{MAIN}"><sheetData>{body}</sheetData></worksheet>'


def relations_xml(kind, targets):
    links = [
        f'<Relationship Id="r{at}" Type="{RELATIONS}/{kind}" Target="{to}"/>' for at, to in enumerate(targets)
    ]
    return f'<Relationships xmlns="{PACKAGE}">{"".join(links)}</Relationships>'


@pytest.fixture
def workbook(tmp_path):
    """Writes an xlsx file. A cell is text, a number, None, ("date", days) or ("clock", days)."""

    def write(**sheets):
        path = tmp_path / "table.xlsx"
        listed = "".join(
            f'<sheet name="{name}" sheetId="{at + 1}" r:id="r{at}"/>' for at, name in enumerate(sheets)
        )
        formats = "".join(f'<xf numFmtId="{code}"/>' for code in (0, 22, 21))
        with zipfile.ZipFile(path, "w") as book:
            book.writestr("_rels/.rels", relations_xml("officeDocument", ["xl/workbook.xml"]))
            book.writestr(
                "xl/workbook.xml",
                f'<workbook xmlns="{MAIN}" xmlns:r="{RELATIONS}"><sheets>{listed}</sheets></workbook>',
            )
            targets = [f"worksheets/{name}.xml" for name in sheets]
            book.writestr("xl/_rels/workbook.xml.rels", relations_xml("worksheet", targets))
            book.writestr(
                "xl/styles.xml", f'<styleSheet xmlns="{MAIN}"><cellXfs>{formats}</cellXfs></styleSheet>'
            )
            for name, rows in sheets.items():
                book.writestr(f"xl/worksheets/{name}.xml", sheet_xml(rows))
        return path

    return write
