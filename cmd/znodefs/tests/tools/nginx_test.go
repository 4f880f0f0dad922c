package tools

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"testing"

	"znodefs/cmd/znodefs/peertest"
)

func TestNginxReloadsWhenAnotherPeerEditsItsConfiguration(t *testing.T) {
	t.Parallel()
	peertest.Need(t, "/usr/sbin/nginx", "inotifywait")
	c := peertest.Start(t, peertest.Options{Peers: 3, Mount: true})
	address := c.NewHost() + ":17480"
	c.Sh(`mkdir -p $M0/nginx/sites; cd $M0/nginx
		echo "daemon off; pid $2/pid; events {} http { access_log off; include sites/*;
			$(for use in client_body proxy fastcgi uwsgi scgi; do echo "${use}_temp_path $2/$use;"; done) }" > nginx.conf
		echo "server { listen $1; return 200 first; }" > sites/app`, address, c.Dir)
	nginx := c.Spawn("/usr/sbin/nginx", "-e", "stderr", "-c", c.Peers[1].Path("nginx/nginx.conf"))
	c.Script(`inotifywait -m -r -e close_write,moved_to $M1/nginx | while read -r _; do kill -HUP $1; done`,
		fmt.Sprint(nginx.PID())).AwaitOutput("Watches established")
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	serves := func(want string) {
		t.Helper()
		peertest.Eventually(t, func() error {
			response, err := client.Get("http://" + address)
			if err != nil {
				return fmt.Errorf("%w: %s", err, nginx.Stderr())
			}
			defer response.Body.Close()
			if body, err := io.ReadAll(response.Body); string(body) != want {
				return fmt.Errorf("nginx says %q (%w): %s", body, err, nginx.Stderr())
			}
			return nil
		})
	}
	serves("first")
	c.Sh(`sed -i s/first/second/ $M0/nginx/sites/app`)
	serves("second")
	must(t, os.WriteFile(c.Peers[2].Path("nginx/sites/app"), fmt.Appendf(nil, "server { listen %s; return 200 third; }", address), 0o644))
	serves("third")
}
