package migrate

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/intelgpudra/intel-gpu-dra/internal/input/yamldoc"
)

// convertPods looks for pod specs at any depth, which covers every kind of workload.
func (o *object) convertPods(node *yaml.Node) error {
	if keyIndex(node, "containers") >= 0 {
		if err := checkSpelling(o.tree, node, "resourceClaims"); err != nil {
			return err
		}
	}
	if keyIndex(node, "resourceClaims") >= 0 {
		for _, entry := range elements(get(node, "resourceClaims")) {
			if err := o.liftSource(yamldoc.Resolve(entry)); err != nil {
				return err
			}
		}
	}
	for _, child := range node.Content {
		if err := o.convertPods(child); err != nil {
			return err
		}
	}
	return nil
}

// liftSource moves the name of a pod's claim or template from source to beside name.
func (o *object) liftSource(entry *yaml.Node) error {
	if err := checkSpelling(o.tree, entry, "name", "source"); err != nil {
		return err
	}
	if embedded := get(entry, "claim"); embedded != nil && get(entry, "name") != nil {
		return o.errorf(embedded, "%s has a claim written into the pod, which %s refused too; name a ResourceClaimTemplate under source", o, classicVersion)
	}
	holder := owner(entry, "source")
	if holder == nil || get(entry, "name") == nil {
		return nil
	}
	at, source := keyIndex(holder, "source"), get(holder, "source")
	fields := []string{"resourceClaimName", "resourceClaimTemplateName"}
	if err := checkSpelling(o.tree, source, fields...); err != nil {
		return err
	}
	for _, field := range fields {
		if name := value(source, field); name != "" {
			if err := checkLookalike(o, get(source, field)); err != nil {
				return err
			}
			if get(entry, field) != nil || len(source.Content) > 2 && get(source, "resourceClaimName") != nil && get(source, "resourceClaimTemplateName") != nil {
				return o.errorf(source, "%s names more than one claim or template in one entry", o)
			}
			key, lifted := scalar(field), scalar(name)
			// An alias keeps the comments of its anchor out of this.
			comments := commentsIn(holder.Content[at : at+2]...)
			if own := holder.Content[at+1]; own == source && keyIndex(source, field) >= 0 {
				lifted = source.Content[keyIndex(source, field)+1]
				comments = slices.DeleteFunc(comments, func(text string) bool { return text == lifted.LineComment })
			}
			holder.Content[at], holder.Content[at+1], o.changed = key, lifted, true
			comment(holder, field, comments)
			return nil
		}
	}
	return o.errorf(holder.Content[at], "the source of claim %s in %s has neither resourceClaimName nor resourceClaimTemplateName%s", value(entry, "name"), o, hint(holder.Content[at+1]))
}
