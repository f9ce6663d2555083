/** A whole source file, with the figures of each line that has code. */
function listingTable({ columns, lines, annotations }) {
  const head = html("tr", [...columns, "line"].map((name) => html("th.figure", name)), html("th"));
  const row = (text, i) => {
    const { cells = columns.map(() => ""), tone = "" } = annotations[i + 1] ?? {};
    const figures = cells.map((cell) => html("td.figure", cell));
    return html(tone ? `tr.${tone}` : "tr", figures, html("td.figure.quiet", i + 1), html("td.text", text));
  };
  return html("div.listing", html("table", html("thead", head), html("tbody", lines.map(row))));
}

function listingCard(listing, isOpen) {
  const title = [html("code", listing.file), " ", html("span.quiet", listing.summary)];
  const details = folded(title, () => listingTable(listing));
  details.open = isOpen;
  return html("article.card", details);
}
