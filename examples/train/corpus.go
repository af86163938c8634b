package main

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"unicode/utf8"
)

// A token is a character's index in the vocabulary.
type token uint16

const (
	// maxVocabulary bounds the cost of a step in scripts with thousands of characters.
	maxVocabulary = 512
	// rare stands for every character that the vocabulary has no room for.
	rare token = 0
)

// A corpus is a text as the model reads it.
type corpus struct {
	tokens     []token
	vocabulary []rune
	digest     [sha256.Size]byte
}

func readCorpus(path string) (*corpus, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	c, err := newCorpus(string(data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

func newCorpus(text string) (*corpus, error) {
	// Copies of a text that were saved on different systems train alike.
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\ufeff"))
	if err := checkEncoding(text); err != nil {
		return nil, err
	}
	length := utf8.RuneCountInString(text)
	if length == 0 {
		return nil, errors.New("the file is empty")
	} else if length < exampleLength {
		return nil, fmt.Errorf("the text is too short: training needs %d characters, and it has %d", exampleLength, length)
	}
	c := &corpus{tokens: make([]token, 0, length), vocabulary: vocabularyOf(text), digest: sha256.Sum256([]byte(text))}
	tokenOf := make(map[rune]token)
	for i, character := range c.vocabulary {
		tokenOf[character] = token(i)
	}
	for _, character := range text {
		c.tokens = append(c.tokens, tokenOf[character]) // A miss gives zero, which is rare.
	}
	return c, nil
}

func checkEncoding(text string) error {
	number := 0
	for line := range strings.Lines(text) {
		number++
		if strings.ContainsRune(line, 0) {
			return fmt.Errorf("line %d has a NUL byte, so the file looks binary or UTF-16; give UTF-8 text", number)
		} else if !utf8.ValidString(line) {
			return fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8, or convert it with iconv", number)
		}
	}
	return nil
}

// vocabularyOf lists a stand-in for rare, then the commonest characters. Ties go by
// code point, because every rank must arrive at the same list.
func vocabularyOf(text string) []rune {
	counts := make(map[rune]int)
	for _, character := range text {
		counts[character]++
	}
	commonest := slices.SortedFunc(maps.Keys(counts), func(a, b rune) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
	return append([]rune{utf8.RuneError}, commonest[:min(len(commonest), maxVocabulary-1)]...)
}

func (c *corpus) spell(tokens []token) string {
	var text strings.Builder
	for _, t := range tokens {
		text.WriteRune(c.vocabulary[t])
	}
	return text.String()
}
