// The History view's filters, between its form, the page's address and the station's query.

import { address, go } from "../shared/address.js";
import { get } from "../shared/api.js";
import { $, fill, html } from "../shared/dom.js";
import * as words from "../shared/words.js";

const HOUR_MS = 3600e3;
const RANGE = ["from_date", "from_time", "until_date", "until_time"];
const form = $("filters");
const fields = form.elements;
const names = [...fields].map((field) => field.name).filter(Boolean);

export const addressedFilters = () => Object.fromEntries(names.map((name) => [name, address().keys[name] ?? ""]));

export function showFilters(filters) {
  for (const name of ["reason", "recipe"]) if (filters[name]) offer(name, [filters[name]], true);
  for (const name of names) if (fields[name].value !== filters[name]) fields[name].value = filters[name];
  $("range").hidden = filters.period !== "between";
}

export async function offerChoices() {
  const known = await get("choices");
  offer("reason", known.reasons);
  offer("recipe", known.recipes);
}

function offer(name, values, keepsOthers = false) {
  const select = fields[name];
  const [chosen, all, ...others] = [select.value, ...select.options];
  const offered = new Set([...(keepsOthers ? others.map((option) => option.value) : []), ...values, chosen]);
  offered.delete("");
  const label = (value) => (name === "reason" && words.reason(value)) || value;
  fill(
    select,
    all,
    [...offered].map((value) => html("option", { value }, label(value))),
  );
  select.value = chosen;
}

export function stationQuery({ period, from_date, from_time, until_date, until_time, ...equal }) {
  if (period !== "between")
    return { ...equal, since: period > 0 ? iso(new Date(Date.now() - period * HOUR_MS)) : null };
  const since = (from_date || from_time) && moment(from_date || until_date, from_time);
  const until = (until_date || until_time) && moment(until_date || from_date, until_time);
  // "Until" includes its minute, or without a time its day.
  if (until && until_time) until.setMinutes(until.getMinutes() + 1);
  else if (until) until.setDate(until.getDate() + 1);
  return { ...equal, since: iso(since), until: iso(until) };
}

const iso = (date) => (date ? date.toJSON() : null);

/** In the browser's zone. With no date it is today, and with no time, midnight. */
function moment(date, time) {
  const day = date ? new Date(`${date}T00:00`) : new Date();
  const [hours, minutes] = (time || "0:0").split(":");
  day.setHours(hours, minutes, 0, 0);
  return day;
}

/** `onSame` is called for a search that leaves the address as it is. */
export function listenToFilters(onSame) {
  const submit = () => {
    const filters = Object.fromEntries(new FormData(form));
    if (filters.period !== "between") for (const name of RANGE) filters[name] = "";
    if (JSON.stringify(filters) === JSON.stringify(addressedFilters())) onSame();
    else go("history", filters);
  };
  form.addEventListener("change", (event) => event.target !== fields.search && submit());
  form.addEventListener("submit", (event) => (event.preventDefault(), submit()));
}
