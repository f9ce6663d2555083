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
  const printed = result.printed && html("div.note", html("p", "Printed:"), html("pre", result.printed));
  const words = html("div", findingsView(result.findings), printed, exploredView(result));
  const maps = (result.maps ?? []).filter(({ shape, pictures }) => pictures >= 0 || shape.some((length) => length > 1));
  const view = (map) => (map.pictures >= 0 ? picturesView(map) : heatMap(map));
  return html("div.outcome", words, maps.length > 0 && html("div", maps.map(view)));
}

/** A kernel's failures, one for each place where it failed: the gate, a target or a device. */
function failuresOf(kernel) {
  const failed = kernel.results.filter(hasFailed);
  const repeated = new Set(failed.flatMap((result) => result.findings));
  // Devices that fail in the very same way share a card.
  const byDevice = groupBy(failed, (result) => result.device).values();
  const alike = groupBy(byDevice, (results) => JSON.stringify(results.map((r) => [r.case, r.findings])));
  const found = [...alike.values()].map((same) => ({
    on: same.map((results) => results[0].device).join(", "),
    results: same[0],
  }));
  for (const [on, { state, findings }] of Object.entries(kernel.targets)) {
    if (state === "fail" && !findings.every((n) => repeated.has(n))) found.push({ on, findings });
  }
  if (kernel.others.length) found.push({ on: "", findings: kernel.others });
  return found.map((failure) => ({ ...failure, id: kernel.id }));
}

/** The first case is shown in full, and so is any that exploring found. The rest are folded. */
function failureCard({ id, on, results = [], findings }) {
  const isOpen = (result, i) => i === 0 || result.explored?.keep;
  const caseOf = (result) => html("code", result.case || "no values");
  const rest = html("div");
  const fold = (result) => folded(["Also ", caseOf(result)], () => outcomeView(result));
  return html(
    "article.card",
    html("h3", id, on && ` on ${on}`),
    findingsView(findings),
    results.filter(isOpen).map((result) => [result.case && html("h4", caseOf(result)), outcomeView(result)]),
    rest,
    paged(rest, results.filter((result, i) => !isOpen(result, i)), 5, fold),
  );
}
