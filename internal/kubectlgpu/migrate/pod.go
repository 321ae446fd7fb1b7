package migrate

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// convertPods looks for pod specs at any depth, which covers every kind of workload.
func (m *migration) convertPods(o *object) error {
	return o.visit(o.node)
}

func (o *object) visit(node *yaml.Node) error {
	if claims := get(node, "resourceClaims"); claims != nil && node.Kind == yaml.MappingNode && claims.Kind == yaml.SequenceNode {
		for _, entry := range claims.Content {
			if err := o.liftSource(resolve(entry)); err != nil {
				return err
			}
		}
	}
	for _, child := range node.Content {
		if err := o.visit(child); err != nil {
			return err
		}
	}
	return nil
}

// liftSource moves the name of a pod's claim or template from source to beside name.
func (o *object) liftSource(entry *yaml.Node) error {
	if embedded := get(entry, "claim"); embedded != nil && get(entry, "name") != nil {
		return o.errorf(embedded, "%s has a claim written into the pod, which %s refused too; name a ResourceClaimTemplate under source", o, classicVersion)
	}
	holder := owner(entry, "source")
	if holder == nil || get(entry, "name") == nil {
		return nil
	}
	at, source := keyIndex(holder, "source"), get(holder, "source")
	for _, field := range []string{"resourceClaimName", "resourceClaimTemplateName"} {
		if name := value(source, field); name != "" {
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
	return o.errorf(holder.Content[at], "the source of claim %s in %s has neither resourceClaimName nor resourceClaimTemplateName", value(entry, "name"), o)
}
