"""The report of a shift, a day or a batch: its `period`, its `figures`, and the `page` that shows them."""
