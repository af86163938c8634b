// Package fifo is a queue that stops allocating once it has reached its working size.
package fifo

// Queue is a growable ring. The zero value is empty.
type Queue[T any] struct {
	items      []T // a power of two long
	head, tail uint
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return int(q.tail - q.head) }

// At returns the i-th oldest item in place.
func (q *Queue[T]) At(i int) *T { return &q.items[(q.head+uint(i))&uint(len(q.items)-1)] }

// Push adds an item at the back.
func (q *Queue[T]) Push(item T) {
	if int(q.tail-q.head) == len(q.items) {
		q.grow()
	}
	q.items[q.tail&uint(len(q.items)-1)] = item
	q.tail++
}

// Pop removes the oldest item. The queue must not be empty.
func (q *Queue[T]) Pop() (item T) {
	slot := &q.items[q.head&uint(len(q.items)-1)]
	item, *slot = *slot, item
	q.head++
	return item
}

func (q *Queue[T]) grow() {
	n := q.Len()
	items := make([]T, max(8, 2*n))
	for i := range n {
		items[i] = *q.At(i)
	}
	q.items, q.head, q.tail = items, 0, uint(n)
}
