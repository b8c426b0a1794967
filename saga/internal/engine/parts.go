package engine

import (
	"encoding/json"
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
func DecodeProgress(inRow string, parts map[string]string) (progress flow.Progress, err error) {
	if err := json.Unmarshal([]byte(inRow), &progress); err != nil || len(parts) == 0 {
		return progress, err
	}
	for f := range progress.All() { // It goes on into the branches that are added here.
		for i := 0; parts[partName(store.BranchPart, f, i)] != ""; i++ {
			branch := new(flow.Branch)
			if err := json.Unmarshal([]byte(parts[partName(store.BranchPart, f, i)]), branch); err != nil {
				return progress, err
			}
			if item, has := parts[partName(itemPart, f, i)]; has {
				branch.Item = json.RawMessage(item)
			}
			f.Branches = append(f.Branches, branch)
		}
	}
	return progress, nil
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
