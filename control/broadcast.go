package control

import "context"

// BroadcastSend gives value to every other rank, however late it asks, and waits for nobody.
func (c *Collectives) BroadcastSend(ctx context.Context, key string, value []byte) error {
	_, err := run(ctx, c, broadcast, key, func(c *call) (any, error) { return nil, c.claim(c.stem.root(), value) })
	return err
}

// BroadcastRecv returns the value of the rank that calls BroadcastSend.
func (c *Collectives) BroadcastRecv(ctx context.Context, key string) ([]byte, error) {
	return run(ctx, c, broadcast, key, func(c *call) ([]byte, error) {
		sent, err := c.receive(c.stem.root(), unknownRank)
		return sent.payload, err
	})
}

func (c *call) receive(key string, author int) (entry, error) {
	c.expect([]string{key}, []int{author})
	entries, err := c.await()
	if err != nil {
		return entry{}, err
	}
	return entries[0], nil
}
