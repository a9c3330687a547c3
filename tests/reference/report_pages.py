"""Reading a report as its reader would."""

import base64
import gzip
import html
import json
import re

import pandas as pd


def text(markup):
    return " ".join(html.unescape(re.sub(r"</?(a|b|i)\b[^>]*>", "", markup)).split())


def _summary(report):
    return re.search(r'<section id="summary".*?</section>', report.read_text(), re.S)[0]


def first_screen(report):
    return text(re.sub(r"<img[^>]*>", "", _summary(report)))


def leaders(report):
    rows = re.findall(r"<dt>(.*?)</dt> <dd>(.*?)</dd>", _summary(report))
    return {text(group): re.findall(r'"#find">(.*?)<', names) for group, names in rows}


def table(report, title):
    part = report.read_text().split(f"<summary>{title}</summary>")[1].split("</table>")[0]
    cells = (re.findall(r"<t[hd]\b[^>]*>(.*?)</t[hd]>", row) for row in part.split("<tr>")[1:])
    header, *rows = ([text(cell) for cell in row] for row in cells)
    return pd.DataFrame(rows, columns=header)


def unpacked(packed):
    return json.loads(gzip.decompress(base64.b64decode(packed)))
