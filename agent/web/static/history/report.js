// Choosing the report of a shift, a day or a batch. It opens as a page of its own, to be printed.

import { queryOf } from "../shared/address.js";
import { get } from "../shared/api.js";
import { $, fill, html } from "../shared/dom.js";

const form = $("report-form");
const fields = form.elements;

async function openChoice() {
  const [{ shifts }, { status }] = await Promise.all([get("choices"), get("status")]);
  const options = shifts.length > 1 ? shifts.map((value) => html("option", { value }, value)) : [];
  fill(fields.shift, fields.shift.options[0], options);
  fields.day.value ||= new Date().toLocaleDateString("sv"); // which writes a date as the field takes it
  fields.batch.value ||= status.label ?? "";
  showChoice();
  $("reporting").showModal();
}

function showChoice() {
  const [of, day, shift, batch] = ["of", "day", "shift", "batch"].map((name) => fields[name].value);
  const query = { day: day && { day, shift }, batch: batch && { batch } }[of] ?? { shift: of };
  $("report-day").hidden = of !== "day";
  $("report-batch").hidden = of !== "batch";
  $("show-report").hidden = !query;
  $("show-report").href = `api/report${queryOf(query)}`;
}

form.addEventListener("input", showChoice);
form.addEventListener("submit", (event) => event.preventDefault());
$("open-report").addEventListener("click", openChoice);
$("close-report").addEventListener("click", () => $("reporting").close());
