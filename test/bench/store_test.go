//go:build bench

package bench

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes/scheme"
)

type object interface {
	metav1.Object
	runtime.Object
}

// newMeta has what the API server would add.
func newMeta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, UID: uuid.NewUUID(), CreationTimestamp: metav1.Now(), Generation: 1}
}

// store puts an object into the plane's etcd, as the API server keeps it. Through the API server, what a large
// cluster has before a measurement would take many minutes to write.
func (p plane) store(directory string, o object) error {
	var value bytes.Buffer
	var err error
	if kinds, _, unknown := scheme.Scheme.ObjectKinds(o); unknown != nil {
		err = json.NewEncoder(&value).Encode(o)
	} else {
		o.GetObjectKind().SetGroupVersionKind(kinds[0])
		err = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme).Encode(o, &value)
	}
	if err != nil {
		return err
	}
	return errorOf(p.callEtcd("put", map[string][]byte{"key": []byte(path.Join("/registry", directory, o.GetNamespace(), o.GetName())), "value": value.Bytes()}))
}

// erase removes all objects of some kinds, whatever their finalizers. Each goes at a revision of its own: a watch
// that falls behind resumes after the last one that it has seen.
func (p plane) erase(directories ...string) {
	for _, directory := range directories {
		// 0 is the character after the slash.
		answer, err := p.callEtcd("range", map[string][]byte{"key": []byte("/registry/" + directory + "/"), "range_end": []byte("/registry/" + directory + "0")})
		p.must(err)
		var found struct{ KVs []struct{ Key []byte } }
		p.must(json.Unmarshal(answer, &found))
		p.inParallel(0, len(found.KVs), func(i int) error {
			return errorOf(p.callEtcd("deleterange", map[string][]byte{"key": found.KVs[i].Key}))
		})
	}
}

func (p plane) callEtcd(method string, arguments map[string][]byte) ([]byte, error) {
	body, _ := json.Marshal(arguments) // Bytes always encode.
	request, err := http.NewRequestWithContext(p.b.Context(), http.MethodPost, p.EtcdURL()+"/v3/kv/"+method, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s in etcd: %s", method, answer)
	}
	return answer, errors.Join(err, response.Body.Close())
}
