const hasFailed = (result) => result.verdict === "fail" || result.verdict === "error";

/** `context` is how many lines to show on each side. */
function sourceView(place, context) {
  const source = DATA.sources[place];
  const lines = (source?.lines ?? []).map((text, i) => {
    const distance = Math.abs(source.first + i - source.line);
    const spec = distance ? "div.line" : "div.line.struck";
    return distance <= context && html(spec, html("span", source.first + i), html("span", text));
  });
  return place && html("div.source", html("div.place", place), lines);
}

function findingsView(numbers = []) {
  let quoted = "";
  const quote = (place, context) => place !== quoted && sourceView((quoted = place), context);
  return numbers.map((n) => {
    const { label, message, place, hint, notes } = DATA.findings[n];
    return html(
      "div.finding",
      html("p", badge(label === "warning" ? label : "fail", label), " ", message),
      quote(place, 2),
      notes.map(([text, at]) => html("div.note", html(at ? "p" : "pre", text), at && quote(at, 1))),
      hint && html("p.quiet", "Hint: ", hint),
    );
  });
}

function exploredView({ explored, test }) {
  if (!explored?.keep) return null;
  return html(
    "div.explored",
    html("p", `Exploring found it at draw ${explored.draw}, as `, html("code", explored.drawn), "."),
    html("p", "To keep it, add to the cases at ", html("code", test), ":"),
    html("pre.paste", explored.keep),
    explored.replay && [html("p", "To replay it:"), html("pre.paste", explored.replay)],
  );
}

function outcomeView(result) {
  const words = html("div", findingsView(result.findings), exploredView(result));
  return html("div.outcome", words, (result.maps ?? []).map(heatMap));
}

/** A kernel's failures, one for each place where it failed: the gate, a target or a device. */
function failuresOf(kernel) {
  const failed = kernel.results.filter(hasFailed);
  // A shrunk case is the easiest to understand, so it comes first.
  failed.sort((a, b) => !a.explored?.keep - !b.explored?.keep);
  const repeated = new Set(failed.flatMap((result) => result.findings));
  const found = [...groupBy(failed, (result) => result.device)].map(([on, results]) => ({ on, results }));
  for (const [on, { state, findings }] of Object.entries(kernel.targets)) {
    if (state === "fail" && !findings.every((n) => repeated.has(n))) found.push({ on, findings });
  }
  if (kernel.others.length) found.push({ on: "", findings: kernel.others });
  return found.map((failure) => ({ ...failure, id: kernel.id }));
}

function failureCard({ id, on, results = [], findings }) {
  const [first, ...others] = results;
  const rest = html("div");
  const caseOf = (result) => html("code", result.case || "no values");
  const more = paged(rest, others, 5, (result) => folded(["Also ", caseOf(result)], () => outcomeView(result)));
  return html(
    "article.card",
    html("h3", id, on && ` on ${on}`, " ", first?.case && html("span.quiet", caseOf(first))),
    first ? outcomeView(first) : findingsView(findings),
    rest,
    more,
  );
}
