package messages

// Error lets a CollectiveError be returned, and matched with errors.As, like any other error.
func (e *CollectiveError) Error() string { return e.GetText() }
