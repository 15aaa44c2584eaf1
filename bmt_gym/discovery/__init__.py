"""`discover`: runs a user's own function on the arms that a policy asks for."""
