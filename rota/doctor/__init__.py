"""Looking a set-up over. Each check changes nothing, and says what to do about what it finds."""
