"""Reads figures and words back from a page."""

import html
import re


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


def headline(page):
    return words(re.search(r"<h1>(.*?)</h1>", page)[1])


def figures(page):
    return {name: int(size) for name, size in re.findall(r"<dt>(.*?)<dd data-bytes=(\d+)", page)}


def section(page, name):
    return re.search(rf"<section id={name}>(.*?)</section>", page, re.S)[1]


def table(page, name):
    rows = section(page, name).partition("</table>")[0].split("<tr>")[2:]
    return [[words(cell) for cell in re.split(r"<td[^>]*>", row)[1:]] for row in rows]
