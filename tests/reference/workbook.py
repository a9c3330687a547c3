"""The least xlsx file that holds some sheets."""

import zipfile
from datetime import date

_MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
_RELATION = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_PACKAGE = 'xmlns="http://schemas.openxmlformats.org/package/2006/relationships"'
_DATE_STYLE = '<cellXfs><xf numFmtId="0"/><xf numFmtId="16"/></cellXfs>'


def _cell(place, value):
    if isinstance(value, str):
        return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'
    if isinstance(value, date):
        return f'<c r="{place}" s="1"><v>{(value - date(1899, 12, 30)).days}</v></c>'
    return "" if value is None else f'<c r="{place}"><v>{value}</v></c>'


def _relations(*targets):
    listed = (
        f'<Relationship Id="{i}" Type="{_RELATION}/{k}" Target="{t}"/>' for i, k, t in targets
    )
    return f"<Relationships {_PACKAGE}>{''.join(listed)}</Relationships>"


def write_workbook(path, **sheets):
    with zipfile.ZipFile(path, "w") as book:
        listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
        workbook = f'<workbook {_MAIN} xmlns:r="{_RELATION}"><sheets>{listed}</sheets></workbook>'
        book.writestr("xl/workbook.xml", workbook)
        book.writestr("xl/styles.xml", f"<styleSheet {_MAIN}>{_DATE_STYLE}</styleSheet>")
        book.writestr("_rels/.rels", _relations(("book", "officeDocument", "xl/workbook.xml")))
        targets = ((name, "worksheet", f"worksheets/{name}.xml") for name in sheets)
        book.writestr("xl/_rels/workbook.xml.rels", _relations(*targets))
        for name, rows in sheets.items():
            text = ""
            for number, row in enumerate(rows, 1):
                cells = (_cell(f"{chr(65 + i)}{number}", value) for i, value in enumerate(row))
                text += f'<row r="{number}">{"".join(cells)}</row>'
            sheet = f"<worksheet {_MAIN}><sheetData>{text}</sheetData></worksheet>"
            book.writestr(f"xl/worksheets/{name}.xml", sheet)
    return path
