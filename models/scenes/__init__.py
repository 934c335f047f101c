"""What the camera looks at: parts on a belt, parts in a fixture, or a surface."""
