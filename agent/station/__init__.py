"""The running station. `station.Station(config).run()` runs one, and `loop.Loop.turn` is its heart.

A link (a protocol, the record, the page) is a class that takes a `Line`, starts its own thread, and has `close()`.
`wiring.Links` lists them.
"""
