package messages

// PlaceSize is the length of a MAPPED_CHUNK's payload.
const PlaceSize = 32

// Place is where a chunk lies in the sender's shared memory. It is good while the
// region's word of that number holds Generation.
type Place struct {
	Region, Offset, Generation uint64
	Size, Word                 uint32
}

// Append writes the fields in order, little-endian.
func (p Place) Append(b []byte) []byte {
	b = le.AppendUint64(le.AppendUint64(le.AppendUint64(b, p.Region), p.Offset), p.Generation)
	return le.AppendUint32(le.AppendUint32(b, p.Size), p.Word)
}

// PlaceIn reads what Append wrote. Anything else has no size.
func PlaceIn(b []byte) Place {
	if len(b) != PlaceSize {
		return Place{}
	}
	return Place{le.Uint64(b), le.Uint64(b[8:]), le.Uint64(b[16:]), le.Uint32(b[24:]), le.Uint32(b[28:])}
}
