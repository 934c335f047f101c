"""The Set-up view's side of the server: changes of recipe, and the guide that leads to a new one."""
