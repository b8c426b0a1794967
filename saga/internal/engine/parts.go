package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/saga/internal/flow"
)

// Progress with more branches than this, or larger elements, is stored in parts.
// In one piece, each step of each branch would write all of them again.
const (
	maxInlineBranches = 16
	maxInlineItems    = 4 << 10
)

// itemPart starts the name of a part that holds a branch's element.
const itemPart = "item "

func partName(kind string, f *flow.Frame, branch int) string {
	return kind + f.Address + " " + strconv.Itoa(branch)
}

// storedProgress is a saga's progress, and what the database has of it outside the saga's row.
type storedProgress struct {
	*flow.Progress
	parts map[string]string
}

// DecodeProgress joins the progress in a saga's row to its branches, if those are in parts.
// With an error it returns as much as could be read, which is enough to end a damaged saga.
func DecodeProgress(inRow string, parts map[string]string) (progress flow.Progress, err error) {
	j := joiner{parts: parts, joined: map[string]bool{}}
	j.damage = json.Unmarshal([]byte(inRow), &progress)
	if progress.Frames = j.join(progress.Frames); progress.Aside != nil {
		j.join([]*flow.Frame{progress.Aside})
	}
	return progress, j.damage
}

// joiner gives each part to one frame. A damaged branch could otherwise hold itself without end.
type joiner struct {
	parts  map[string]string
	joined map[string]bool
	damage error
}

func (j *joiner) join(frames []*flow.Frame) []*flow.Frame {
	frames = withoutNulls(j, frames)
	for _, f := range frames {
		for i := 0; len(j.parts) > 0 && j.damage == nil; i++ {
			name, branch := partName(store.BranchPart, f, i), new(flow.Branch)
			if j.parts[name] == "" {
				break
			}
			if j.joined[name] {
				j.damage = fmt.Errorf("step %.80q is there twice", f.Address)
				break
			}
			j.damage = json.Unmarshal([]byte(j.parts[name]), branch)
			if item, has := j.parts[partName(itemPart, f, i)]; has {
				branch.Item = json.RawMessage(item)
			}
			j.joined[name], f.Branches = true, append(f.Branches, branch)
		}
		f.Branches = withoutNulls(j, f.Branches)
		for _, branch := range f.Branches {
			branch.Frames = j.join(branch.Frames)
		}
	}
	return frames
}

func withoutNulls[T flow.Frame | flow.Branch](j *joiner, all []*T) []*T {
	if !slices.Contains(all, nil) {
		return all
	}
	j.damage = errors.New("a step or a branch is null")
	return slices.DeleteFunc(all, func(one *T) bool { return one == nil })
}

// decodeProgress also returns the messages that overflowed the inbox, oldest first.
func decodeProgress(inRow string, parts map[string]string) (stored *storedProgress, overflow []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		if strings.HasPrefix(name, store.InboxPart) {
			var messages []string
			if err := json.Unmarshal([]byte(parts[name]), &messages); err != nil {
				return nil, nil, err
			}
			overflow = append(overflow, messages...)
		}
	}
	progress, err := DecodeProgress(inRow, parts)
	return &storedProgress{&progress, parts}, overflow, err
}

// changedParts is what to write. A nil body deletes its part.
type changedParts struct {
	names  []string
	bodies []*string
}

func (c *changedParts) add(name string, body *string) {
	c.names, c.bodies = append(c.names, name), append(c.bodies, body)
}

// encode puts in u what goes in the saga's row, and returns the parts that differ from those stored.
func (p *storedProgress) encode(u *store.SagaUpdate) (changed changedParts, err error) {
	groups := p.groupsToSplit()
	for f := range groups {
		f.Branches = nil
	}
	defer func() {
		for f, branches := range groups {
			f.Branches = branches
		}
	}()

	parts := make(map[string]string, len(p.parts))
	keep := func(name string, body []byte) {
		if parts[name] = p.parts[name]; parts[name] != string(body) {
			parts[name] = string(body)
			changed.add(name, new(parts[name]))
		}
	}
	for f, branches := range groups {
		for i, branch := range branches {
			rest := *branch
			if rest.Item = nil; branch.Item != nil {
				keep(partName(itemPart, f, i), branch.Item)
			}
			body, err := json.Marshal(&rest)
			if err != nil {
				return changed, err
			}
			keep(partName(store.BranchPart, f, i), body)
		}
	}
	for name := range p.parts {
		if _, kept := parts[name]; !kept {
			changed.add(name, nil)
		}
	}
	inRow, err := json.Marshal(p.Progress)
	p.parts, u.Progress, u.HasParts = parts, string(inRow), len(parts) > 0
	return changed, err
}

// groupsToSplit returns each frame that has branches, with them, or nil if the progress is small.
func (p *storedProgress) groupsToSplit() map[*flow.Frame][]*flow.Branch {
	branches, itemBytes := 0, 0
	for f := range p.All() {
		branches += len(f.Branches)
		for _, branch := range f.Branches {
			itemBytes += len(branch.Item)
		}
	}
	if branches <= maxInlineBranches && itemBytes <= maxInlineItems {
		return nil
	}
	groups := map[*flow.Frame][]*flow.Branch{}
	for f := range p.All() {
		if len(f.Branches) > 0 {
			groups[f] = f.Branches
		}
	}
	return groups
}
