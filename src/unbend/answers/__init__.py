"""What a fitted model says in the user's own units: effects, profiles, and each column's share."""
